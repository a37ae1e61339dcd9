/** A part of the schema. Its two types are what it gives, and what `forRoot({ config })` may say for it. */
export interface Schema<Output = unknown, Input = unknown> {
  /** Never set: it only carries the types. */
  readonly types?: { output: Output; input: Input };
  /** @internal */
  readonly node: import('./schema-node.js').SchemaNode;
}

export type Entries = Readonly<Record<string, Schema>>;

export type Output<S extends Schema> = NonNullable<S['types']>['output'];
export type Input<S extends Schema> = NonNullable<S['types']>['input'];

/** Anything may be text: a quoted number, a duration, a placeholder, a comma-separated list. */
export type InputOf<T> = (T extends (infer Item)[] ? readonly Item[] : T) | (string & {});

/** An alias gives `never`, since its value arrives under the main spelling. */
type Presence<T> = [T] extends [never] ? 'never' : undefined extends T ? 'maybe' : 'always';
type Flat<T> = { [K in keyof T]: T[K] } & {};

export type OutputsOf<E extends Entries> = Flat<
  { -readonly [K in keyof E as Presence<Output<E[K]>> extends 'always' ? K : never]: Output<E[K]> } & {
    -readonly [K in keyof E as Presence<Output<E[K]>> extends 'maybe' ? K : never]?: Output<E[K]>;
  }
>;

export type InputsOf<E extends Entries> = {
  [K in keyof E & string as K | KebabCase<K>]?: Input<E[K]> | undefined;
};

type KebabCase<Key extends string, Done extends string = ''> = Key extends `${infer First}${infer Rest}`
  ? KebabCase<Rest, `${Done}${First extends Lowercase<First> ? First : `-${Lowercase<First>}`}`>
  : Done;

export interface SettingOptions {
  /** Filled in when nothing is written. Give it as a user would write it: `'10s'`. */
  readonly default?: string | number | boolean;
  readonly required?: true;
  /** Its value is never shown. Credentials in a URL are masked without this. */
  readonly secret?: true;
  /** A key outside `resilience` that is read when nothing is written. */
  readonly fallback?: string;
  /** For the reference alone: a default that the feature applies by itself. */
  readonly otherwise?: string | number | boolean | undefined;
}
