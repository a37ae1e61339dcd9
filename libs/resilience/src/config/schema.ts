import type { Alias, Rule } from '../core/options/rules.js';
import { kebabCase, plainName } from './spelling.js';

/** A part of the schema. Its two types are what it gives, and what `forRoot({ config })` may say for it. */
export type Schema<Output = unknown, Input = unknown> = (Setting | Section | Collection) & {
  readonly description: string;
  /** Never set: it only carries the types. */
  readonly types?: { output: Output; input: Input };
};

interface SettingOptions {
  /** Filled in when nothing is written. Give it as a user would write it: `'10s'`. */
  readonly default?: string | number | boolean | readonly string[];
  readonly required?: true;
  /** Its value is never shown. Credentials in a URL are masked without this. */
  readonly secret?: true;
  /** A key outside `resilience` that is read when nothing is written. */
  readonly fallback?: string;
  /** For the reference alone: a default that the feature applies by itself. */
  readonly otherwise?: unknown;
}

interface SectionOptions<Output> {
  /** Stands in for some entries when the section is not written at all; with null, the section is then undefined. */
  readonly whenAbsent?: Entries | null;
  /** A rule between settings. It returns the rest of a sentence that begins with the section's key. */
  check?(settings: Output): string | undefined;
}

export type Setting = SettingOptions & { kind: 'setting'; rule: Rule<unknown> & Partial<Alias> };
/** Its `keys` are by plain name. */
export type Section = SectionOptions<object> & { kind: 'section'; keys: Map<string, { key: string; node: Schema }> };
type Collection = { kind: 'instances' | 'list'; item: Schema };

export type Entries = Readonly<Record<string, Schema>>;
export type Output<S extends Schema> = NonNullable<S['types']>['output'];
export type Input<S extends Schema> = NonNullable<S['types']>['input'];

/** Anything may be text: a quoted number, a duration, a placeholder, a comma-separated list. */
export type Written<T> = (T extends (infer Item)[] ? readonly Item[] : T) | (string & {});

/** Whether a key with this output is in the settings. An alias never is: its value arrives under the main spelling. */
type Presence<T> = [T] extends [never] ? 'never' : undefined extends T ? 'maybe' : 'always';

/** The outputs of those entries that have this presence. */
type OutputsPresent<E extends Entries, When> = {
  [K in keyof E as Presence<Output<E[K]>> extends When ? K : never]: Output<E[K]>;
};

/** A section's settings, once they are read. */
export type Outputs<E extends Entries> = OutputsPresent<E, 'always'> & Partial<OutputsPresent<E, 'maybe'>>;

/** A section as it may be written: any of its keys, in camelCase or kebab-case. */
export type Inputs<E extends Entries> = { [K in keyof E & string as K | KebabCase<K>]?: Input<E[K]> | undefined };

type KebabCase<Key extends string, Done extends string = ''> = Key extends `${infer First}${infer Rest}`
  ? KebabCase<Rest, `${Done}${First extends Lowercase<First> ? First : `-${Lowercase<First>}`}`>
  : Done;

/** One value, read by one of the rules that the core's options have. */
export function setting<T, const Options extends SettingOptions = SettingOptions>(
  rule: Rule<T>,
  description: string,
  options?: Options,
): Schema<Options extends { default: unknown } | { required: true } ? T : T | undefined, Written<T>> {
  return { kind: 'setting', description, rule, ...options };
}

/** A group of settings, which is always there, with its defaults. */
export function section<E extends Entries>(
  description: string,
  entries: E,
  options?: SectionOptions<Outputs<E>>,
): Schema<Outputs<E>, Inputs<E>> {
  const keys: Section['keys'] = new Map();
  for (const [key, node] of Object.entries(entries)) keys.set(plainName(key), { key, node });
  return { kind: 'section', description, keys, ...options };
}

/** A group of settings that is undefined unless it is written. */
export function optionalSection<E extends Entries>(
  description: string,
  entries: E,
  options?: SectionOptions<Outputs<E>>,
): Schema<Outputs<E> | undefined, Inputs<E>> {
  return section(description, entries, { ...options, whenAbsent: null });
}

/** Sections under names that the user chooses. */
export function instances<O, I>(description: string, item: Schema<O, I>): Schema<Record<string, O>, Record<string, I>> {
  return { kind: 'instances', description, item };
}

/** Sections in a list. */
export function list<O, I>(description: string, item: Schema<O, I>): Schema<O[], readonly I[]> {
  return { kind: 'list', description, item };
}

/** What a key leads to, in any spelling, and the key as the settings will have it. */
export function stepInto(node: Schema, key: string): { key: string; node: Schema } | undefined {
  if (node.kind === 'section') return node.keys.get(plainName(key));
  return node.kind === 'instances' ? { key, node: node.item } : undefined;
}

/** The path of a key under `parent`. */
export function pathTo(parent: Pick<Schema, 'kind'>, parentPath: string, key: string): string {
  if (parent.kind === 'list') return `${parentPath}[${key}]`;
  if (parent.kind === 'section') return `${parentPath}.${kebabCase(key)}`;
  return `${parentPath}.${key}`;
}
