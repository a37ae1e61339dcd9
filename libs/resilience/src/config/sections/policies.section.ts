import type { ConfigDescription, PolicyDescription, SettingsDescription } from '../../core/engine/description.js';
import type { ErrorMatcher } from '../../core/failure/error-filter.js';
import { type Alias, flag, type Rule } from '../../core/options/rules.js';
import { type AnyDescription, DESCRIPTIONS } from '../../core/policy-kinds.js';
import type { Entries, Inputs, Outputs, Schema, Written } from '../schema.js';
import { instances, optionalSection, section, setting } from '../schema.js';
import { kebabCase } from '../spelling.js';

type ValueOf<R> = R extends Rule<infer T> ? T : never;

type SettingEntries<Rules> = {
  -readonly [Key in keyof Rules]: Rules[Key] extends Alias
    ? Schema<never, Written<number | ErrorMatcher[]>>
    : Schema<ValueOf<Rules[Key]> | undefined, Written<ValueOf<Rules[Key]>>>;
};

type Group<E extends Entries> = Schema<Outputs<E> | undefined, Inputs<E>>;

type GroupEntries<Config> = Config extends { groups: infer Groups extends Record<string, SettingsDescription> }
  ? { -readonly [Key in keyof Groups]: Group<SettingEntries<Groups[Key]['rules']>> }
  : unknown;

type SectionEntries<E extends Entries> = E & {
  enabled: Schema<boolean, Written<boolean>>;
  instances: Schema<Record<string, Outputs<E>>, Record<string, Inputs<E>>>;
};

type PolicySection<Config extends ConfigDescription> = SettingEntries<Config['rules']> &
  GroupEntries<Config> extends infer E extends Entries
  ? Schema<Outputs<SectionEntries<E>>, Inputs<SectionEntries<E>>>
  : never;

type PolicySections = { [D in AnyDescription as D['kind']]: PolicySection<D['config']> };

/** One section for each policy, made from its description. */
export const policySections = Object.fromEntries(
  DESCRIPTIONS.map((description) => [description.kind, policySection(description)]),
) as PolicySections;

function policySection({ decorator, config }: PolicyDescription): Schema {
  const entries = { ...settingEntries(config), ...groupEntries(config) };
  const instance = section('The settings of the policy with this name.', entries);
  return section(`Defaults for every \`${decorator.name}\`.`, {
    enabled: setting(flag, 'False turns this policy off in the whole app, decorators included.', { default: true }),
    ...entries,
    instances: instances("Settings for one name. They win over the section's and over the decorator's.", instance),
  });
}

/** No default is filled in: a decorator's options come between the defaults and an instance's settings. */
function settingEntries({ rules, defaults, help }: SettingsDescription): Entries {
  const entries = Object.entries(rules).map(([key, rule]) => {
    const description = help[key] ?? `The same as \`${kebabCase((rule as Alias).means)}\`.`;
    return [key, setting(rule, description, { otherwise: defaults[key] })];
  });
  return Object.fromEntries(entries);
}

function groupEntries({ groups = {} }: ConfigDescription): Entries {
  const entries = Object.entries(groups).map(([key, group]) => {
    return [key, optionalSection(group.about, settingEntries(group))];
  });
  return Object.fromEntries(entries);
}
