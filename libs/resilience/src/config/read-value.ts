import { errorMatcher, errorMatchers } from '../core/failure/error-filter.js';
import type { Rule } from '../core/options/rules.js';
import type { Provenance, Resolved, Resolver } from './resolver.js';
import type { Setting } from './schema.js';
import { maskCredentials } from './secrets.js';
import type { Entry } from './sources/entry.js';

const LONGEST_QUOTE = 80;

/** A value with what its placeholders read. Each mistake is the rest of a sentence that begins with the key. */
interface Reading {
  readonly value?: unknown;
  readonly mistakes: string[];
  readonly placeholders?: Provenance | undefined;
}

/** One value, or one item of a list, after its placeholders. */
type Part = Entry & Resolved;

/** Reads what an entry says for a setting, by the setting's rule. */
export function readValue(setting: Setting, path: string, entry: Entry, resolver: Resolver): Reading {
  if (entry.value === null) return { mistakes: ['has no value. Give it one, or remove the key.'] };

  const { rule, secret } = setting;
  const itemRule = rule.expected === errorMatchers.expected ? errorMatcher : setting.each;
  const items = itemRule && entry.isList ? entry.children! : [entry];
  const parts: Part[] = items.map((item) => ({ ...item, ...resolver.resolve(item) }));

  const errors = parts.flatMap(({ error }) => error?.message ?? []);
  // A password may hold `${` by chance, and the error would then quote some of it.
  if (errors.length > 0) return { mistakes: secret && !entry.text?.startsWith('${') ? ['holds a bad ${…}.'] : errors };

  const placeholders = parts.find((part) => part.holdsSecret) ?? parts[0];
  // A URL that we could not read may hold its password anywhere.
  const isSecret = Boolean(secret || placeholders?.holdsSecret || path.endsWith('url'));
  const reading = itemRule ? readList(rule, itemRule, parts, isSecret) : readSingle(rule, parts[0]!, isSecret);
  return { ...reading, placeholders };
}

function readSingle(rule: Rule<unknown>, { text, value: parsed }: Part, isSecret: boolean): Reading {
  // The text as it was typed comes first. YAML's own number helps with forms such as .5 and 1e3.
  const input = rule.read(text) === undefined && typeof parsed === 'number' ? parsed : text;
  const value = rule.read(input);
  if (value !== undefined) return { value, mistakes: [] };

  const shown = quote(input, isSecret);
  return { mistakes: [shown ? `must be ${rule.expected}, not ${shown}.` : `must be ${rule.expected}.`] };
}

function readList(rule: Rule<unknown>, itemRule: Rule<unknown>, parts: Part[], isSecret: boolean): Reading {
  const items = parts.flatMap(({ text, value }) => text?.split(',').filter((name) => name.trim()) ?? [value]);
  const objection = itemRule === errorMatcher ? 'would never match. Give' : 'is not';
  const mistakes = items
    .filter((item) => itemRule.read(item) === undefined)
    .map((item) => `has ${quote(item, isSecret) ?? 'an entry'}, which ${objection} ${itemRule.expected}.`);
  return { value: rule.read(items), mistakes: [...new Set(mistakes)] };
}

/** A bad value as a message may show it, if it may. */
function quote(input: unknown, isSecret: boolean): string | undefined {
  if (input === '') return 'empty';
  if (isSecret || (typeof input !== 'string' && typeof input !== 'number')) return undefined;

  const text = String(input);
  const isNumber = /^-?[\d.]{1,20}$/.test(text);
  return isNumber ? text : JSON.stringify(maskCredentials(text).slice(0, LONGEST_QUOTE));
}
