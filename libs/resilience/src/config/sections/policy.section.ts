import { type Alias, flag, type Rule } from '../../core/options/rules.js';
import { instances, section, setting } from '../schema.js';
import type { Entries, InputOf, InputsOf, OutputsOf, Schema } from '../schema.types.js';
import { kebabCase } from '../spelling.js';

type Rules = Readonly<Record<string, Rule<unknown>>>;
type ValueOf<R> = R extends Rule<infer T> ? T : never;

export type PolicyEntries<R extends Rules> = {
  [K in keyof R]: R[K] extends Alias
    ? Schema<never, InputOf<ValueOf<R[R[K]['means'] & keyof R]>>>
    : Schema<ValueOf<R[K]> | undefined, InputOf<ValueOf<R[K]>>>;
};

/**
 * The core's rules as settings. No default is filled in, since a decorator's options come between
 * the built-in defaults and an instance's.
 */
export function policyEntries<R extends Rules>(
  rules: R,
  defaults: Partial<Record<keyof R, string | number | boolean>>,
  descriptions: { [K in keyof R as R[K] extends Alias ? never : K]: string } & { [K in keyof R]?: string },
): PolicyEntries<R> {
  const entries = Object.entries(rules).map(([key, rule]) => {
    const description = descriptions[key] ?? `The same as \`${kebabCase((rule as Alias).means)}\`.`;
    return [key, setting(rule, description, { otherwise: defaults[key] })];
  });
  return Object.fromEntries(entries) as PolicyEntries<R>;
}

type PolicySection<E extends Entries> = E & {
  enabled: Schema<boolean, InputOf<boolean>>;
  instances: Schema<Record<string, OutputsOf<E>>, Readonly<Record<string, InputsOf<E>>>>;
};

export function policySection<E extends Entries>(
  description: string,
  entries: E,
): Schema<OutputsOf<PolicySection<E>>, InputsOf<PolicySection<E>>> {
  return section<PolicySection<E>>(description, {
    enabled: setting(flag, 'False turns this policy off in the whole app, decorators included.', {
      default: true,
    }),
    ...entries,
    instances: instances(
      "Settings for one name. They win over the section's and over the decorator's.",
      section('The settings of the policy with this name.', entries),
    ),
  });
}
