import { inspect } from 'node:util';
import type { Classifiers } from '../failure/classifier.js';
import { type Clock, systemClock } from '../time/clock.js';
import { Attempt, type Guard } from './attempt.js';
import type { CallTracker } from './call-tracker.js';
import { Call, type Done, type ExecuteOptions, type PipelineInfo, type Work } from './call.js';
import type { EventListener } from './events.js';
import { type FaultInjector, type FaultSource, rehearsal } from './interceptor.js';
import { type KeyFunction, keyOf } from './keys.js';
import type { SharedTokens } from './shared-tokens.js';
import type { Trace, Tracer } from './tracer.js';

/** Upper bounds, in milliseconds. */
export const DURATION_BUCKETS = [5, 25, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, Infinity];

/** Runs the rest of the pipeline once. */
export type Next = (call: Call, done: Done) => void;

/** What one policy puts into a pipeline. Most have `around` or `guard`, and no more. */
export interface PolicyParts {
  /** As a middleware does, it decides how often `next` runs, and what the caller gets. */
  readonly around?: (next: Next) => Next;
  readonly guard?: Guard;
  /** Goes before each guard that may wait, so that nobody waits only to be refused. */
  readonly beforeWaiting?: Guard;
  /** Goes after the last guard that may wait, for a rule that must hold when the work starts. */
  readonly afterWaiting?: Guard;
}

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
  partsFor(pipeline: PolicyPipeline): PolicyParts;
}

/** Policies put together: some around the attempts of a call, and the guards inside each attempt. */
export class PolicyPipeline<Member extends PipelineMember = PipelineMember> implements PipelineInfo {
  readonly name: string;
  readonly clock: Clock;
  readonly onEvent: EventListener | undefined;
  readonly classifiers: Classifiers;
  readonly tracker: CallTracker | undefined;
  /** In the order that an attempt meets them. */
  readonly guards: readonly Guard[];
  /** How long callers waited, by the first bucket that fits. Plain numbers, which the metrics read at scrape time. */
  readonly durations = { counts: new Float64Array(DURATION_BUCKETS.length), total: 0 };
  private readonly faults: FaultInjector | undefined;
  private readonly keyedPolicies: readonly Member[];
  private readonly outermost: Next;

  constructor(
    /** Outermost first. */
    readonly policies: readonly Member[],
    private readonly settings: PipelineSettings,
  ) {
    this.name = settings.name;
    this.clock = settings.clock ?? systemClock;
    this.onEvent = settings.onEvent;
    this.classifiers = settings.classifiers ?? [];
    this.tracker = settings.tracker;
    this.faults = settings.chaos?.injectorFor(this.name, policies);
    this.keyedPolicies = policies.filter(({ isKeyed }) => isKeyed);

    const parts = policies.map((policy) => policy.partsFor(this));
    this.guards = guardsOf(parts);
    const attempt: Next = (call, done) => call.waitFor(new Attempt(call, this.guards, done)).start();
    this.outermost = parts.reduceRight((next, { around }) => around?.(next) ?? next, attempt);
  }

  execute<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    if (!rehearsal.interceptor) return this.run(work, options);
    return rehearsal.interceptor.intercept(this.name, work, options, (...given) => this.run(...given));
  }

  /** As `execute`, but no rehearsal sees it: for a call that the library makes of its own. */
  run<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    const { tracer } = this.settings;
    if (!tracer) return this.startCall(work, options, undefined);
    return tracer.inSpan(this.name, (trace) => this.startCall(work, options, trace));
  }

  recordDuration(duration: number): void {
    let bucket = 0;
    while (duration > DURATION_BUCKETS[bucket]!) bucket++;
    this.durations.counts[bucket]!++;
    this.durations.total += duration;
  }

  private startCall<T>(work: Work<T>, options: ExecuteOptions | undefined, trace: Trace | undefined): Promise<T> {
    return new Promise((resolve, reject) => {
      const signal = options?.signal;
      if (typeof work !== 'function') throw this.mistake('the work must be a function', work);
      if (signal && typeof signal.aborted !== 'boolean') throw this.mistake('signal must be an AbortSignal', signal);

      const faulty = this.faults?.instance === undefined ? work : this.faults.wrap(work, options);
      const call = new Call(this, faulty, options, resolve, reject);
      call.trace = trace;
      if (this.keyedPolicies.length > 0) call.keys = this.keysOf(call);
      call.open();
      // An arrow would keep these closures alive, in each of perhaps 100,000 queued callers.
      this.outermost(call, call.answer.bind(call));
    });
  }

  /** Once for the whole call, since an attempt may change its arguments. */
  private keysOf({ options }: Call): Map<object, string> {
    const keyFor = (policy: Member): string => keyOf(policy.name, this.settings.keyFunctions?.get(policy), options);
    return new Map(this.keyedPolicies.map((policy) => [policy, keyFor(policy)]));
  }

  private mistake(rule: string, given: unknown): TypeError {
    return new TypeError(`${this.name}: ${rule}, not ${inspect(given, { depth: -1 })}.`);
  }
}

function guardsOf(parts: readonly PolicyParts[]): Guard[] {
  const guards = parts.flatMap(({ guard }) => guard ?? []);
  const earlyChecks = parts.flatMap(({ beforeWaiting }) => beforeWaiting ?? []);
  const lateChecks = parts.flatMap(({ afterWaiting }) => afterWaiting ?? []);

  const lastWait = guards.findLastIndex(({ mayWait }) => mayWait);
  const ordered = guards.toSpliced(lastWait + 1, 0, ...lateChecks);
  return ordered.flatMap((guard) => (guard.mayWait ? [...earlyChecks, guard] : guard));
}
