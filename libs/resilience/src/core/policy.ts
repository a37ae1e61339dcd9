import type { ExecuteOptions, Work } from './call/context.js';
import type { PolicyEvent } from './events.js';
import { type OptionRules, readOptions, required, type Settings } from './options/read-options.js';
import { callback, objectWhere, text } from './options/rules.js';
import { PolicyPipeline } from './pipeline.js';
import { type Clock, systemClock } from './time/clock.js';

/** What every policy and pipeline takes. */
export interface PolicyOptions {
  /** Shown in errors and events. */
  name?: string;
  /** Default: the system's monotonic clock. */
  clock?: Clock;
  /** Hears of failed attempts and changes of state. What it throws never reaches a call. */
  onEvent?: (event: PolicyEvent) => unknown;
}

/** @internal */
export const POLICY_RULES = {
  name: text,
  clock: objectWhere<Clock>('a clock, with now() and setTimer()', (clock) => clock.now && clock.setTimer),
  onEvent: callback<(event: PolicyEvent) => unknown>(),
};

/** @internal One kind of policy: its entry in a pipeline, its name in errors, and how its options are read. */
export interface PolicySpec {
  readonly kind: string;
  readonly label: string;
  readonly rules: OptionRules;
  readonly defaults: object;
  /** The number that has no default. */
  readonly required?: string;
}

/** @internal */
export type SettingsOf<Spec extends PolicySpec, All = Settings<Spec['rules']>> = All &
  Required<Pick<All, (keyof Spec['defaults'] | (Spec extends { required: infer Key } ? Key : never)) & keyof All>>;

/** What the five policies have in common: options, a name, a clock, and a way to be used alone. */
export abstract class Policy {
  readonly name: string;
  /** @internal */
  readonly clock: Clock;
  /** @internal */
  readonly onEvent: PolicyOptions['onEvent'];
  /** @internal The options, checked and with their defaults. Each policy declares their type. */
  readonly settings: object;
  private alone: PolicyPipeline | undefined = undefined;
  private readonly kind: string;

  /** @internal */
  constructor(spec: PolicySpec, options: object) {
    const { label, rules, defaults } = spec;
    const settings = { ...defaults, ...readOptions(label, { ...POLICY_RULES, ...rules }, options) };
    if (spec.required) required(label, spec.required, Reflect.get(settings, spec.required));
    this.settings = settings;
    this.name = settings.name ?? 'default';
    this.clock = settings.clock ?? systemClock;
    this.onEvent = settings.onEvent;
    this.kind = spec.kind;
  }

  /** Runs `work` under this policy alone. */
  execute<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    this.alone ??= new PolicyPipeline({ [this.kind]: this }, this);
    return this.alone.execute(work, options);
  }
}
