import { type Classifier, classifierList } from '../failure/classifier.js';
import { type OptionRules, readOptions, required, type Settings } from '../options/read-options.js';
import { callback, objectWhere, type Rule, text } from '../options/rules.js';
import type { Clock } from '../time/clock.js';
import type { EventListener, PolicyEvent } from './events.js';

export type Options = Readonly<Record<string, unknown>>;

/** What every policy and pipeline takes. */
export interface PolicyOptions {
  /** Shown in errors and events. */
  name?: string;
  /** Default: the system's monotonic clock. */
  clock?: Clock;
  /** Hears of failed attempts and changes of state. What it throws never reaches a call. */
  onEvent?: (event: PolicyEvent) => unknown;
  /** Say what errors of your own mean. They are asked before ours. */
  classifiers?: readonly Classifier[];
}

/** @internal */
export const POLICY_RULES = {
  name: text,
  clock: objectWhere<Clock>('a clock, with now() and setTimer()', (clock) => clock.now && clock.setTimer),
  onEvent: callback<EventListener>(),
  classifiers: classifierList,
};

/** A rule for an option that a config file can set too. A bare rule is for code alone. */
export interface Option extends Rule<unknown> {
  /** For the JSON Schema and the reference. */
  readonly help: string;
  readonly default?: unknown;
  /** Set when it is a section with options of its own, which is off unless it is written. */
  readonly group?: OptionsSpec;
}

/** All the options of one kind of policy. */
export interface OptionsSpec<Rules extends OptionRules = OptionRules, Needed = string> {
  /** Begins the message of each mistake. */
  readonly label: string;
  readonly rules: Rules;
  readonly defaults: Options;
  /** The option that must be given. */
  readonly required: Needed | undefined;
}

type Defaulted<Rules> = { [Key in keyof Rules]: Rules[Key] extends { default: {} } ? Key : never }[keyof Rules];

/** The options once they are read: checked, in their main spelling, and with their defaults. */
export type SettingsOf<Spec extends OptionsSpec, All = Settings<Spec['rules']>> = All &
  Required<Pick<All, (Defaulted<Spec['rules']> | Spec['required']) & keyof All>>;

export function option<R extends Rule<unknown>, Default extends ReturnType<R['read']> | undefined = undefined>(
  rule: R,
  help: string,
  byDefault?: Default,
): R & { help: string; default: NoInfer<Default> } {
  return { ...rule, help, default: byDefault as Default };
}

export function group<Spec extends OptionsSpec>(
  spec: Spec,
  help: string,
): Rule<object> & { help: string; group: Spec } {
  return { ...objectWhere(`an object with ${Object.keys(spec.rules).join(' and ')}`), help, group: spec };
}

export function optionsSpec<Rules extends OptionRules, Needed extends keyof Rules = never>(
  label: string,
  rules: Rules,
  required?: Needed,
): OptionsSpec<Rules, Needed> {
  const entries = Object.entries(rules).map(([key, rule]) => [key, (rule as Option).default]);
  return { label, rules, required, defaults: Object.fromEntries(entries.filter(([, value]) => value !== undefined)) };
}

/** Checks the options, and fills in their defaults. */
export function readSettings<Spec extends OptionsSpec>(spec: Spec, options: object): SettingsOf<Spec> {
  const settings: Options = { ...spec.defaults, ...readOptions(spec.label, spec.rules, options) };
  if (spec.required) required(spec.label, spec.required, settings[spec.required]);
  return settings as SettingsOf<Spec>;
}
