import { callSafely } from '../call-safely.js';
import type { Classifiers } from '../failure/classifier.js';
import { type Clock, systemClock } from '../time/clock.js';
import type { ExecuteOptions, PipelineInfo, Work } from './call.js';
import type { EventListener, PolicyEvent } from './events.js';
import { type OptionsSpec, POLICY_RULES, readSettings } from './options.js';
import { type AppServices, type PolicyParts, PolicyPipeline } from './pipeline.js';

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
  private ownPipeline: PolicyPipeline | undefined = undefined;

  /** @internal */
  constructor(spec: OptionsSpec, options: object) {
    const settings = readSettings({ ...spec, rules: { ...POLICY_RULES, ...spec.rules } }, options);
    this.settings = settings;
    this.name = settings.name ?? 'default';
    this.clock = settings.clock ?? systemClock;
    this.onEvent = settings.onEvent;
    this.classifiers = settings.classifiers ?? [];
    this.isKeyed = Reflect.get(settings, 'perKey') === true;
  }

  /** @internal A pipeline of this policy only. The library's own calls use its `run`, which no rehearsal sees. */
  get alone(): PolicyPipeline {
    return (this.ownPipeline ??= new PolicyPipeline([this], { ...this.app, name: this.name, clock: this.clock }));
  }

  /** Runs `work` under this policy alone. */
  execute<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    return this.alone.execute(work, options);
  }

  /** @internal Asked once by each pipeline that the policy joins. */
  abstract partsFor(pipeline: PolicyPipeline): PolicyParts;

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
  publish(event: PolicyEvent, pipeline?: PipelineInfo): void {
    if (this.onEvent) callSafely(this.onEvent, event);
    if (pipeline?.onEvent && pipeline.onEvent !== this.onEvent) callSafely(pipeline.onEvent, event);
  }
}
