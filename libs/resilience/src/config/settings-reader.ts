import { isDeepStrictEqual } from 'node:util';
import { errorMatcher } from '../core/failure/error-filter.js';
import type { Rule } from '../core/options/rules.js';
import type { Findings } from './config.error.js';
import { DEFAULTS_SOURCE, type Entry } from './entry.js';
import type { Slot } from './layers.js';
import type { Resolved, Resolver } from './placeholders.js';
import { pathTo, type Schema, type Section, type Setting } from './schema.js';
import { maskCredentials } from './secrets.js';

const LONGEST_QUOTE = 80;

/** A setting's value, and where it came from. */
export interface Origin {
  readonly node: Setting;
  readonly value: unknown;
  /** A file and line, a variable, an option of `forRoot`, or `default`. */
  readonly source: string;
  /** Its path, where that was written with another key than the main one. */
  readonly writtenAs?: string | undefined;
  readonly placeholders?: Resolved | undefined;
}

/** Each mistake is the rest of a sentence that begins with the key. */
type Reading = Pick<Origin, 'placeholders'> & { readonly value?: unknown; readonly mistakes: string[] };

/** One value, or one item of a list, after its placeholders. */
type Part = Entry & Resolved;

/**
 * Reads the merged layers into settings, and adds what is wrong to the findings. Only the value that won
 * is judged, so a profile or a variable can replace one whose placeholder is not set.
 */
export class SettingsReader {
  /** By the setting's path. */
  readonly origins = new Map<string, Origin>();

  constructor(
    private readonly findings: Findings,
    private readonly resolver: Resolver,
  ) {}

  /** `slot` is what was written for this part of the schema, if anything was. */
  read(node: Schema, path: string, slot: Slot | undefined): unknown {
    if (!slot) return this.readByKind(node, path, undefined);

    // These are read first, so that the origin that stays is the slot's own.
    const duplicateValues = slot.duplicates.map((duplicate) => this.read(duplicate.node, path, duplicate));
    const value = this.readByKind(node, path, slot);
    for (const [index, duplicate] of slot.duplicates.entries()) {
      if (isDeepStrictEqual(duplicateValues[index], value)) continue;
      const both = `${duplicate.path} and ${slot.path} (${slot.entry.source})`;
      this.findings.addProblem(duplicate.entry, `${both} disagree. Keep one.`);
    }
    return value;
  }

  private readByKind(node: Schema, path: string, slot: Slot | undefined): unknown {
    if (node.kind === 'setting') return this.readSetting(node, path, slot);
    if (node.kind === 'section') return this.readSection(node, path, slot);

    const items = [...(slot?.children ?? [])].map(([key, child]) => {
      return [key, this.read(node.item, pathTo(node, path, key), child)];
    });
    return node.kind === 'list' ? items.map(([, item]) => item) : Object.fromEntries(items);
  }

  private readSection(node: Section, path: string, slot: Slot | undefined): object | undefined {
    if (!slot && node.whenAbsent === null) return undefined;
    const problemsBefore = this.findings.problems.length;
    const settings: Record<string, unknown> = {};
    for (const { key, node: child } of node.keys.values()) {
      const childPath = pathTo(node, path, key);
      const childSlot = slot?.children.get(key);
      if (slot && !childSlot && 'required' in child) this.findings.addProblem(slot.entry, `${childPath} is required.`);
      const value = this.read((!slot && node.whenAbsent?.[key]) || child, childPath, childSlot);
      if (value !== undefined) settings[key] = value;
    }

    const isEachValid = this.findings.problems.length === problemsBefore;
    const mistake = slot && isEachValid && node.check?.(settings);
    if (mistake) this.findings.addProblem(slot.entry, `${path} ${mistake}`);
    return settings;
  }

  private readSetting(node: Setting, path: string, slot: Slot | undefined): unknown {
    // A fallback is the service's own word too, so it wins over a platform's default.
    const fallback = !slot || slot.entry.source === DEFAULTS_SOURCE ? this.readFallback(node, path) : undefined;
    const written = fallback ?? (slot && this.readWritten(node, path, slot));
    const origin = written ?? { node, value: node.rule.read(node.default), source: 'default' };
    if (origin.value !== undefined) this.origins.set(path, origin);
    return origin.value;
  }

  private readWritten(node: Setting, path: string, slot: Slot): Origin | undefined {
    // The slot's node may be an alias, such as max-attempts, with a rule of its own.
    const { value, mistakes, placeholders } = readValue(slot.node as Setting, path, slot.entry, this.resolver);
    for (const mistake of mistakes) this.findings.addProblem(slot.entry, `${slot.path} ${mistake}`);
    if (mistakes.length > 0) return undefined;

    const isAlias = slot.node !== node;
    return { node, value, source: slot.entry.source, writtenAs: isAlias ? slot.path : undefined, placeholders };
  }

  private readFallback(node: Setting, path: string): Origin | undefined {
    const entry = node.fallback ? this.resolver.find(node.fallback) : undefined;
    if (!entry) return undefined;
    const { value, mistakes, placeholders } = readValue(node, path, entry, this.resolver);
    // The key is not ours, so a value that we cannot use does not stop the start.
    for (const mistake of mistakes) this.findings.addWarning(entry, `${node.fallback} is not used: it ${mistake}`);
    return mistakes.length > 0 ? undefined : { node, value, source: entry.source, placeholders };
  }
}

/** Reads what an entry says for a setting, by the setting's rule. */
function readValue({ rule, secret }: Setting, path: string, entry: Entry, resolver: Resolver): Reading {
  if (entry.value === null) return { mistakes: ['has no value. Give it one, or remove the key.'] };

  const items = rule.each && entry.isList ? entry.children! : [entry];
  const parts: Part[] = items.map((item) => ({ ...item, ...resolver.resolve(item) }));

  const errors = parts.flatMap(({ error }) => error?.message ?? []);
  // A password may hold `${` by chance, and the error would then quote some of it.
  if (errors.length > 0) return { mistakes: secret && !entry.text?.startsWith('${') ? ['holds a bad ${…}.'] : errors };

  const placeholders = parts.find((part) => part.holdsSecret) ?? parts[0];
  // A URL that we could not read may hold its password anywhere.
  const isSecret = Boolean(secret || placeholders?.holdsSecret || path.endsWith('url'));
  const reading = rule.each ? readList(rule, rule.each, parts, isSecret) : readSingle(rule, parts[0]!, isSecret);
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
