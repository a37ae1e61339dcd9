import type { PolicyDescription } from '../core/engine/description.js';
import type { Option, OptionsSpec } from '../core/engine/options.js';
import type { ErrorMatcher } from '../core/failure/error-filter.js';
import { type Alias, flag, type Rule } from '../core/options/rules.js';
import { type AnyDescription, DESCRIPTIONS } from '../core/policy-kinds.js';
import type { Entries, Inputs, Outputs, Schema, Written } from './schema.js';
import { instances, optionalSection, section, setting } from './schema.js';
import { kebabCase } from './spelling.js';

type ValueOf<R> = R extends Rule<infer T> ? T : never;

type Group<E extends Entries> = Schema<Outputs<E> | undefined, Inputs<E>>;

type Entry<R> = R extends Alias
  ? Schema<never, Written<number | ErrorMatcher[]>>
  : R extends { group: { rules: infer Rules } }
    ? Group<SettingEntries<Rules>>
    : Schema<ValueOf<R> | undefined, Written<ValueOf<R>>>;

type SettingEntries<Rules> = {
  -readonly [Key in keyof Rules as Rules[Key] extends Option | Alias ? Key : never]: Entry<Rules[Key]>;
};

type SectionEntries<E extends Entries> = E & {
  enabled: Schema<boolean, Written<boolean>>;
  instances: Schema<Record<string, Outputs<E>>, Record<string, Inputs<E>>>;
};

type PolicySection<E extends Entries> = Schema<Outputs<SectionEntries<E>>, Inputs<SectionEntries<E>>>;

type PolicySections = { [D in AnyDescription as D['kind']]: PolicySection<SettingEntries<D['options']['rules']>> };

/** One section for each policy, made from its description. */
export const policySections = Object.fromEntries(
  DESCRIPTIONS.map((description) => [description.kind, policySection(description)]),
) as PolicySections;

function policySection({ decorator, options }: PolicyDescription): Schema {
  const entries = settingEntries(options);
  const instance = section('The settings of the policy with this name.', entries);
  return section(`Defaults for every \`${decorator.name}\`.`, {
    enabled: setting(flag, 'False turns this policy off in the whole app, decorators included.', { default: true }),
    ...entries,
    instances: instances("Settings for one name. They win over the section's and over the decorator's.", instance),
  });
}

/** No default is filled in: a decorator's options come between the defaults and an instance's settings. */
function settingEntries({ rules }: OptionsSpec): Entries {
  const entries = Object.entries<Partial<Option & Alias> & Rule<unknown>>(rules).flatMap(([key, rule]) => {
    const help = rule.help ?? (rule.means && `The same as \`${kebabCase(rule.means)}\`.`);
    if (!help) return [];
    if (rule.group) return [[key, optionalSection(help, settingEntries(rule.group))]];
    return [[key, setting(rule, help, { otherwise: rule.default })]];
  });
  return Object.fromEntries(entries);
}
