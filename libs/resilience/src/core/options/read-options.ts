import { inspect, isDeepStrictEqual } from 'node:util';
import type { Alias, Rule } from './rules.js';

export type OptionRules = Readonly<Record<string, Rule<unknown> | Alias>>;

/** What {@link readOptions} gives: the options that were set, under their main spelling. */
export type Settings<Rules extends OptionRules> = {
  -readonly [Key in keyof Rules as Rules[Key] extends Alias ? never : Key]?: NonNullable<
    ReturnType<Rules[Key]['read']>
  >;
};

/** Checks each option against its rule. `owner` begins every error message. */
export function readOptions<Rules extends OptionRules>(owner: string, rules: Rules, options: unknown): Settings<Rules> {
  if (typeof options !== 'object' || options === null) {
    throw new TypeError(`${owner}: the options must be an object, not ${inspect(options)}.`);
  }
  const settings: Record<string, unknown> = {};
  const spellings = new Map<string, string>();
  for (const [key, given] of Object.entries(options)) {
    const rule = Object.hasOwn(rules, key) ? rules[key] : undefined;
    if (!rule) {
      throw new TypeError(`${owner}: ${key} is not an option. Choose from ${Object.keys(rules).join(', ')}.`);
    }
    if (given === undefined) continue;
    const value = rule.read(given);
    if (value === undefined) {
      throw new TypeError(`${owner}: ${key} must be ${rule.expected}, not ${inspect(given)}.`);
    }
    const main = (rule as Partial<Alias>).means ?? key;
    if (spellings.has(main) && !isDeepStrictEqual(settings[main], value)) {
      throw new TypeError(`${owner}: ${spellings.get(main)} and ${key} are one option, and they disagree.`);
    }
    spellings.set(main, key);
    settings[main] = value;
  }
  return settings as Settings<Rules>;
}

export function required<T>(owner: string, key: string, value: T | undefined): T {
  if (value === undefined) throw new TypeError(`${owner}: ${key} is required.`);
  return value;
}
