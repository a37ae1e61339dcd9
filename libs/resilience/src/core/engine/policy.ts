import { callSafely } from '../call-safely.js';
import { type Classifier, classifierList, type Classifiers } from '../failure/classifier.js';
import { type OptionRules, readOptions, required, type Settings } from '../options/read-options.js';
import { callback, objectWhere, text } from '../options/rules.js';
import { type Clock, systemClock } from '../time/clock.js';
import type { CallSite } from './call.js';
import type { ExecuteOptions, Work } from './context.js';
import type { EventListener, PolicyEvent } from './events.js';
import { type AppServices, type PolicyParts, PolicyPipeline } from './pipeline.js';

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

/** How one kind of policy reads its options. */
export interface OptionsSpec {
  /** Begins the message of each mistake. */
  readonly label: string;
  readonly rules: OptionRules;
  readonly defaults: object;
  /** The option that has no default. */
  readonly required?: string;
}

type AlwaysSet<Spec extends OptionsSpec> =
  keyof Spec['defaults'] | (Spec extends { required: infer Key } ? Key : never);

/** The options once they are read: checked, in their main spelling, and with their defaults. */
export type SettingsOf<Spec extends OptionsSpec, All = Settings<Spec['rules']>> = All &
  Required<Pick<All, AlwaysSet<Spec> & keyof All>>;

/** What the policies have in common: options, a name, a clock, and a way to be used alone. */
export abstract class Policy {
  readonly name: string;
  /** @internal */
  readonly clock: Clock;
  /** @internal */
  readonly onEvent: EventListener | undefined;
  /** @internal */
  readonly classifiers: Classifiers;
  /** @internal */
  readonly isKeyed: boolean;
  /** @internal Each policy declares their type. They are changed in place by `reconfigure`. */
  readonly settings: object;
  /** @internal Set by the app that made the policy. */
  app: AppServices = {};
  private alone: PolicyPipeline | undefined = undefined;

  /** @internal */
  constructor(spec: OptionsSpec, options: object) {
    const given = readOptions(spec.label, { ...POLICY_RULES, ...spec.rules }, options);
    const settings = { ...spec.defaults, ...given };
    if (spec.required) required(spec.label, spec.required, Reflect.get(settings, spec.required));

    this.settings = settings;
    this.name = settings.name ?? 'default';
    this.clock = settings.clock ?? systemClock;
    this.onEvent = settings.onEvent;
    this.classifiers = settings.classifiers ?? [];
    this.isKeyed = Reflect.get(settings, 'perKey') === true;
  }

  /** @internal Whether it says that the work is not idempotent. */
  get forbidsRepeats(): boolean {
    return false;
  }

  /** Runs `work` under this policy alone. */
  execute<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    this.alone ??= new PolicyPipeline([this], { ...this.app, name: this.name, clock: this.clock });
    return this.alone.execute(work, options);
  }

  /** @internal Asked once by each pipeline that the policy joins. */
  abstract partsFor(site: CallSite): PolicyParts;

  /** @internal Takes on the settings of another policy of its kind, and keeps its own state. */
  reconfigure({ settings }: Policy): void {
    const before = { ...this.settings };
    for (const key of Object.keys(before)) Reflect.set(this.settings, key, undefined);
    Object.assign(this.settings, settings);
    this.afterReconfigure(before);
  }

  /** @internal Brings up to date whatever the policy has worked out from its settings. It runs no user's code. */
  protected afterReconfigure(_before: object): void {}

  /** @internal Once every policy has its new settings: lets waiters in and tells listeners, which runs users' code. */
  afterReload(): void {}

  /** @internal A shared policy and the pipeline that it serves may each have a listener. */
  publish(event: PolicyEvent, site?: CallSite): void {
    if (this.onEvent) callSafely(this.onEvent, event);
    if (site?.onEvent && site.onEvent !== this.onEvent) callSafely(site.onEvent, event);
  }
}
