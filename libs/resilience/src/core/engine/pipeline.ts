import { inspect } from 'node:util';
import type { Classifiers } from '../failure/classifier.js';
import { type Clock, systemClock } from '../time/clock.js';
import { Attempt, type Guard } from './attempt.js';
import type { CallTracker } from './call-tracker.js';
import { Call, type CallSite } from './call.js';
import type { ExecuteOptions, Work } from './context.js';
import { Durations } from './durations.js';
import type { EventListener } from './events.js';
import { type FaultInjector, type FaultSource, rehearsal } from './interceptor.js';
import { type KeyFunction, keyOf } from './keys.js';
import type { SharedTokens } from './shared-tokens.js';
import type { Inner, Strategy } from './strategy.js';
import type { Trace, Tracer } from './tracer.js';

/** What an app gives to all its pipelines. */
export interface AppServices {
  readonly tracker?: CallTracker | undefined;
  readonly tracer?: Tracer | undefined;
  readonly sharedTokens?: SharedTokens | undefined;
  readonly chaos?: FaultSource | undefined;
}

interface PipelineSettings extends AppServices {
  readonly name: string;
  readonly clock?: Clock | undefined;
  readonly onEvent?: EventListener | undefined;
  readonly classifiers?: Classifiers | undefined;
  /** By policy: how a decorated method's arguments give its key. */
  readonly keyFunctions?: ReadonlyMap<object, KeyFunction> | undefined;
}

/** What a pipeline needs of a policy. */
interface PipelineMember {
  readonly name: string;
  readonly classifiers: Classifiers;
  readonly isKeyed: boolean;
  readonly forbidsRepeats: boolean;
  partsFor(site: CallSite): PolicyParts;
}

/** Policies put together: the strategies around an attempt, and the guards inside it. */
export class PolicyPipeline<Member extends PipelineMember = PipelineMember> implements CallSite {
  readonly name: string;
  readonly clock: Clock;
  readonly onEvent: EventListener | undefined;
  readonly classifiers: Classifiers;
  readonly tracker: CallTracker | undefined;
  readonly durations = new Durations();
  private readonly tracer: Tracer | undefined;
  private readonly faults: FaultInjector | undefined;
  private readonly keyedPolicies: readonly Member[];
  private readonly keyFunctions: PipelineSettings['keyFunctions'];
  private readonly createRun: Inner;

  constructor(
    /** Outermost first. */
    readonly policies: readonly Member[],
    settings: PipelineSettings,
  ) {
    this.name = settings.name;
    this.clock = settings.clock ?? systemClock;
    this.onEvent = settings.onEvent;
    this.classifiers = settings.classifiers ?? [];
    this.tracker = settings.tracker;
    this.tracer = settings.tracer;
    this.faults = settings.chaos?.injectorFor(this.name, policies);
    this.keyedPolicies = policies.filter(({ isKeyed }) => isKeyed);
    this.keyFunctions = settings.keyFunctions;

    const parts = policies.map((policy) => policy.partsFor(this));
    const guards = guardsOf(parts);
    const strategies = parts.flatMap(({ strategy }) => strategy ?? []);
    const attempt: Inner = (call, owner, number) => new Attempt(call, owner, number, guards, call.request!.work);
    this.createRun = strategies.reduceRight((inner, strategy) => strategy(inner), attempt);
  }

  get allClassifiers(): Classifiers {
    return [...this.policies.flatMap(({ classifiers }) => classifiers), ...this.classifiers];
  }

  get forbidsRepeats(): boolean {
    return this.policies.some(({ forbidsRepeats }) => forbidsRepeats);
  }

  execute<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    if (!rehearsal.interceptor) return this.run(work, options);
    return rehearsal.interceptor.intercept(this.name, work, options, (...given) => this.run(...given));
  }

  /** As `execute`, but no rehearsal sees it: for a call that the library makes of its own. */
  run<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    if (!this.tracer) return this.startCall(work, options, undefined);
    return this.tracer.inSpan(this.name, (trace) => this.startCall(work, options, trace));
  }

  private startCall<T>(work: Work<T>, options: ExecuteOptions | undefined, trace: Trace | undefined): Promise<T> {
    return new Promise((resolve, reject) => {
      this.checkArguments(work, options?.signal);
      const faulty = this.faults?.instance === undefined ? work : this.faults.wrap(work, options);
      const request = { work: faulty, options, trace, resolve, reject };
      const isKeyed = this.keyedPolicies.length > 0;
      const call = new Call(this, isKeyed ? { ...request, keys: this.keysOf(options) } : request);
      call.start(this.createRun(call, call, call.inheritedAttempt));
    });
  }

  /** Once for the whole call, since an attempt may change its arguments. */
  private keysOf(options: ExecuteOptions | undefined): Map<object, string> {
    const keyFor = (policy: Member): string => keyOf(policy.name, this.keyFunctions?.get(policy), options);
    return new Map(this.keyedPolicies.map((policy) => [policy, keyFor(policy)]));
  }

  private checkArguments(work: unknown, signal: AbortSignal | undefined): void {
    if (typeof work !== 'function') throw this.mistake('the work must be a function', work);
    if (signal && typeof signal.aborted !== 'boolean') throw this.mistake('signal must be an AbortSignal', signal);
  }

  private mistake(rule: string, given: unknown): TypeError {
    return new TypeError(`${this.name}: ${rule}, not ${inspect(given, { depth: -1 })}.`);
  }
}

/** What one policy puts into a pipeline. Most have a strategy or a guard, and no more. */
export interface PolicyParts {
  readonly strategy?: Strategy;
  readonly guard?: Guard;
  /** Goes before each guard that may wait, so that nobody waits only to be refused. */
  readonly beforeWaiting?: Guard;
  /** Goes after the last guard that may wait, for a rule that must hold when the work starts. */
  readonly afterWaiting?: Guard;
}

/** The guards in the order that an attempt meets them. */
export function guardsOf(parts: readonly PolicyParts[]): Guard[] {
  const guards = parts.flatMap(({ guard }) => guard ?? []);
  const earlyChecks = parts.flatMap(({ beforeWaiting }) => beforeWaiting ?? []);
  const lateChecks = parts.flatMap(({ afterWaiting }) => afterWaiting ?? []);

  const lastWait = guards.findLastIndex(({ mayWait }) => mayWait);
  const ordered = guards.toSpliced(lastWait + 1, 0, ...lateChecks);
  return ordered.flatMap((guard) => (guard.mayWait ? [...earlyChecks, guard] : guard));
}
