import * as v from 'valibot';
import { errorMatcher, errorMatchers } from '../core/failure/error-filter.js';
import type { Alias, Rule } from '../core/options/rules.js';
import type { Entries, InputOf, InputsOf, OutputsOf, Schema, SettingOptions } from './schema.types.js';
import { plainName } from './spelling.js';

interface SectionOptions<Output> {
  /** Stands for the section when it is not written at all. Default: `{}`, so that its defaults apply. */
  readonly whenAbsent?: object | undefined;
  /** A rule between settings. It returns the rest of a sentence that begins with the section's key. */
  readonly check?: (settings: Output) => string | undefined;
}

/** One value, read by a rule. */
export function setting<T>(
  rule: Rule<T>,
  description: string,
  options: SettingOptions & ({ default: unknown } | { required: true }),
): Schema<T, InputOf<T>>;
export function setting<T>(
  rule: Rule<T>,
  description: string,
  options?: SettingOptions,
): Schema<T | undefined, InputOf<T>>;
export function setting(rule: Rule<unknown>, description: string, options: SettingOptions = {}): Schema {
  const { means } = rule as Partial<Alias>;
  // An error list is read entry by entry, so that a message can name the one that is wrong.
  const isList = rule.expected === errorMatchers.expected;
  const reader = isList ? v.array(readerFor(errorMatcher)) : readerFor(rule);
  const validator = options.required ? reader : v.optional(reader, options.default);
  return { node: { kind: 'setting', description, validator, rule, means, isList, ...options } };
}

/** A group of settings, which is always there, with its defaults. */
export function section<const E extends Entries>(
  description: string,
  entries: E,
  options: SectionOptions<OutputsOf<E>> = {},
): Schema<OutputsOf<E>, InputsOf<E>> {
  const nodes = Object.entries(entries).map(([key, { node }]) => ({ key, node }));
  const means = new Map(nodes.map(({ key, node }) => [key, node.kind === 'setting' && node.means]));
  const { whenAbsent, check } = { whenAbsent: {}, ...options };
  const object = v.pipe(
    v.object(Object.fromEntries(nodes.map(({ key, node }) => [key, node.validator]))),
    v.rawTransform(({ dataset, addIssue }) => {
      const written = Object.entries(dataset.value).filter(([, value]) => value !== undefined);
      const settings = Object.fromEntries(written.map(([key, value]) => [means.get(key) || key, value]));
      const message = check?.(settings as OutputsOf<E>);
      if (message) addIssue({ message });
      return settings;
    }),
  );
  const keys = new Map(nodes.map((entry) => [plainName(entry.key), entry]));
  const validator = v.optional(object, whenAbsent as Record<string, unknown> | undefined);
  return { node: { kind: 'section', description, validator, keys, whenAbsent } };
}

/** A group of settings that is undefined unless it is written. */
export function optionalSection<const E extends Entries>(
  description: string,
  entries: E,
  options: Pick<SectionOptions<OutputsOf<E>>, 'check'> = {},
): Schema<OutputsOf<E> | undefined, InputsOf<E>> {
  return section(description, entries, { ...options, whenAbsent: undefined });
}

/** Sections under names that the user chooses. */
export function instances<Output, Input>(
  description: string,
  { node: item }: Schema<Output, Input>,
): Schema<Record<string, Output>, Readonly<Record<string, Input>>> {
  const validator = v.optional(v.record(v.string(), item.validator), {});
  return { node: { kind: 'instances', description, validator, item } };
}

/** Sections in a list. */
export function list<Output, Input>(
  description: string,
  { node: item }: Schema<Output, Input>,
): Schema<Output[], readonly Input[]> {
  return { node: { kind: 'list', description, validator: v.optional(v.array(item.validator), []), item } };
}

function readerFor(rule: Rule<unknown>): v.GenericSchema {
  return v.pipe(
    v.unknown(),
    v.rawTransform(({ dataset, addIssue }) => {
      const value = rule.read(dataset.value);
      if (value === undefined) addIssue({ message: rule.expected });
      return value;
    }),
  );
}
