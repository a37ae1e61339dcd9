import { errorMatcher, errorMatchers } from '../core/failure/error-filter.js';
import type { Rule } from '../core/options/rules.js';
import type { Provenance, Resolved, Resolver } from './resolver.js';
import type { Setting } from './schema.js';
import { maskCredentials } from './secrets.js';
import type { Entry } from './sources/entry.js';

const LONGEST_QUOTE = 80;

/** A value with what its placeholders read, or the rest of a sentence that says why there is none. */
export interface Reading {
  readonly placeholders?: Provenance | undefined;
  readonly value?: unknown;
  readonly mistake?: string;
}

/** One value, or one item of a list, after its placeholders. */
type Part = Entry & Resolved;

/** Reads what an entry says for a setting, by the setting's rule. */
export function readValue(setting: Setting, path: string, entry: Entry, resolver: Resolver): Reading {
  if (entry.value === null) return { mistake: 'has no value. Give it one, or remove the key.' };

  const isErrorList = setting.rule.expected === errorMatchers.expected;
  const takesList = isErrorList || setting.each !== undefined;
  const items = takesList && entry.isList ? entry.children! : [entry];
  const parts: Part[] = items.map((item) => ({ ...item, ...resolver.resolve(item) }));

  const error = parts.find((part) => part.error)?.error;
  if (error) return { mistake: describePlaceholderError(setting, entry, error) };

  const placeholders = parts.find((part) => part.holdsSecret) ?? parts[0];
  // A URL that we could not read may hold its password anywhere.
  const isSecret = Boolean(setting.secret || placeholders?.holdsSecret || path.endsWith('url'));
  const reading = isErrorList ? readErrorList(parts, isSecret) : readParts(setting, parts, isSecret);
  return { ...reading, placeholders };
}

/** A password may hold `${` by chance, and the error would then quote some of it. */
function describePlaceholderError({ secret }: Setting, { text }: Entry, error: Error): string {
  return secret && !text?.startsWith('${') ? 'holds a bad ${…}.' : error.message;
}

function readParts({ rule, each }: Setting, parts: Part[], isSecret: boolean): Reading {
  if (!each) return readSingle(rule, parts[0]!, isSecret);

  const entries = entriesOf(parts);
  for (const entry of entries) {
    if (each.read(entry) !== undefined) continue;
    return { mistake: `has ${quote(entry, isSecret) ?? 'an entry'}, which is not ${each.expected}.` };
  }
  return { value: rule.read(entries) };
}

function readSingle(rule: Rule<unknown>, { text, value: parsed }: Part, isSecret: boolean): Reading {
  // The text as it was typed comes first. YAML's own number helps with forms such as .5 and 1e3.
  const input = rule.read(text) === undefined && typeof parsed === 'number' ? parsed : text;
  const value = rule.read(input);
  if (value !== undefined) return { value };

  const shown = quote(input, isSecret);
  return { mistake: shown ? `must be ${rule.expected}, not ${shown}.` : `must be ${rule.expected}.` };
}

function readErrorList(parts: Part[], isSecret: boolean): Reading {
  const matchers = entriesOf(parts);
  for (const matcher of matchers) {
    if (errorMatcher.read(matcher) !== undefined) continue;
    const shown = quote(matcher, isSecret) ?? 'an entry';
    return { mistake: `has ${shown}, which would never match. Give ${errorMatcher.expected}.` };
  }
  return { value: errorMatchers.read(matchers) };
}

function entriesOf(parts: Part[]): unknown[] {
  return parts.flatMap(({ text, value }) => (text === undefined ? [value] : namesIn(text)));
}

function namesIn(commaSeparated: string): string[] {
  return commaSeparated.split(',').filter((name) => name.trim() !== '');
}

/** A bad value as a message may show it, if it may. */
function quote(input: unknown, isSecret: boolean): string | undefined {
  if (input === '') return 'empty';
  if (isSecret || (typeof input !== 'string' && typeof input !== 'number')) return undefined;

  const text = String(input);
  const isNumber = /^-?[\d.]{1,20}$/.test(text);
  return isNumber ? text : JSON.stringify(maskCredentials(text).slice(0, LONGEST_QUOTE));
}
