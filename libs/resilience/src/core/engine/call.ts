import type { Classifiers } from '../failure/classifier.js';
import type { Clock } from '../time/clock.js';
import { abortWith, stopAbortingWith } from './abort.js';
import type { CallTracker } from './call-tracker.js';
import type { Effect, EffectJournal, Effects } from './effects.js';
import type { EventListener } from './events.js';
import { type AttemptContext, captureContext, runAsCaller, type Scope, scopeStorage } from './scope.js';
import type { Trace } from './tracer.js';

export type Work<T> = (context: AttemptContext) => T | PromiseLike<T>;

export interface ExecuteOptions {
  /** Ends a sleep, a queue wait or a running attempt at once, with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Whose state applies, in the policies that have `perKey`. */
  key?: string | number | undefined;
  /** @internal The attempt's number, where something other than a retry counts them, as jobs do. */
  attempt?: number;
  /** @internal The `this` of a decorated method. */
  self?: object | undefined;
  /** @internal The arguments of a decorated method. */
  args?: readonly unknown[];
  /** @internal Makes work of a function that stands in for the method, where that takes more than calling it. */
  asWork?: (standIn: () => unknown) => Work<unknown>;
  /** @internal The work with its reply held back, where that does not wait for the promise, as a stream's values do not. */
  mutedWork?: Work<unknown>;
  /** @internal Set by a rehearsal: the call waits neither between attempts nor for a rate limit. */
  skipsWaits?: boolean;
  /** @internal The work is a subscription, which may rightly never end. */
  isSubscription?: boolean;
  /** @internal Set when a stream is among the arguments, which only one attempt can read. */
  input?: { readonly isSpent: boolean; readonly mayBeHedged: boolean; argsForAttempt(): unknown[] } | undefined;
  /** @internal Hears of every effect under the call. */
  journal?: EffectJournal | undefined;
}

/** How an attempt or a call has ended. */
export interface Result {
  /** `refused`: a guard turned the attempt away. `aborted`: its caller gave up. */
  readonly outcome: 'succeeded' | 'failed' | 'refused' | 'aborted';
  /** What was returned or thrown, or the abort's reason. */
  readonly value: unknown;
  /** That of the attempt, if its work began. */
  readonly scope?: Scope | undefined;
}

/** It is called once, in the caller's async context. */
export type Done = (result: Result) => void;

/** A pipeline, as its calls see it. */
export interface PipelineInfo {
  readonly name: string;
  readonly clock: Clock;
  readonly onEvent: EventListener | undefined;
  readonly classifiers: Classifiers;
  readonly policies: readonly { readonly classifiers: Classifiers }[];
  readonly tracker: CallTracker | undefined;
  recordDuration(duration: number): void;
}

/** What a call can wait for: an attempt, a hedge's race of them, or a retry's sleep. */
interface Pending {
  /** Ends it now. It may be called after the end. */
  abort(reason: unknown): void;
  /** The app is shutting down: let work that runs finish, but wait for no further attempt. */
  windDown?(): void;
  /** An effect is about to begin under one of the call's attempts. It throws to refuse that. */
  admit?(effect: Effect, scope: Scope): void;
}

const NOTHING = (): void => {};
const NO_OPTIONS: ExecuteOptions = {};
const nextMicrotask = Promise.resolve();

/** All that the attempts for one caller share. It passes aborts on to what it waits for, and answers the caller. */
export class Call {
  /** The scope in which the call was made. */
  origin = scopeStorage.getStore();
  options: ExecuteOptions;
  /** From 1. Without a retry of its own, a call is part of the attempt that made it. */
  attemptNumber: number;
  /** By policy, for those that hold for each key. */
  keys: ReadonlyMap<object, string> | undefined = undefined;
  trace: Trace | undefined = undefined;
  /** Its place in the tracker's list. */
  index = 0;
  hasBegunWork = false;
  /** Its retry, which may refuse an effect under any of the attempts, until a fallback takes over. */
  retry: Pick<Pending, 'admit'> | undefined = undefined;
  mayRetry = false;
  mayFallBack = false;
  isFallingBack = false;
  effect: Effect | undefined = undefined;
  effects: Effects | undefined = undefined;
  private pending: Pending | undefined = undefined;
  /** Kept, since an abort may come before the first attempt or between two: from a listener, say. */
  private aborted: { reason: unknown } | undefined = undefined;
  private readClock: Clock | undefined = undefined;
  private reading = 0;
  private readonly startedAt: number;

  constructor(
    readonly pipeline: PipelineInfo,
    public work: Work<unknown>,
    options: ExecuteOptions | undefined,
    private resolve: (result: never) => void,
    private reject: (error: unknown) => void,
  ) {
    this.options = options ?? NO_OPTIONS;
    this.attemptNumber = this.options.attempt ?? (this.origin?.isAwaited ? this.origin.attempt : 1);
    this.startedAt = this.now(pipeline.clock);
  }

  get journal(): EffectJournal | undefined {
    return this.options.journal;
  }

  get allClassifiers(): Classifiers {
    return this.classifiersWith(this.pipeline.policies.flatMap(({ classifiers }) => classifiers));
  }

  /** Whatever error ends it, something may have happened. The keeper of a journal judges that for itself. */
  get holdsEffect(): boolean {
    const { effects } = this;
    if (!effects || this.journal) return false;
    return effects.any !== undefined || effects.expected > 0;
  }

  /** From now on the caller's signal, the attempt around the call and the app's shutdown can abort it. */
  open(): void {
    this.pipeline.tracker?.add(this);
    if (this.options.signal) abortWith(this.options.signal, this);
    this.origin?.adopt(this);
  }

  waitFor<T extends Pending>(next: T): T {
    this.pending = next;
    if (this.aborted) next.abort(this.aborted.reason);
    return next;
  }

  abort(reason: unknown): void {
    this.aborted ??= { reason };
    this.pending?.abort(reason);
  }

  windDown(): void {
    this.pending?.windDown?.();
  }

  admit(effect: Effect, scope: Scope): void {
    this.retry?.admit?.(effect, scope);
    this.pending?.admit?.(effect, scope);
  }

  answer({ outcome, value }: Result): void {
    const { pipeline, options, resolve, reject } = this;
    if (options.signal) stopAbortingWith(options.signal, this);
    this.origin?.disown(this);
    pipeline.tracker?.remove(this);
    pipeline.recordDuration(this.now(pipeline.clock) - this.startedAt);

    // Work that was abandoned still leads here, and must not keep the arguments or the result alive.
    this.options = NO_OPTIONS;
    this.work = this.resolve = this.reject = NOTHING;
    this.origin = this.pending = this.retry = this.aborted = this.trace = undefined;

    if (outcome === 'succeeded') resolve(value as never);
    // Node's bookkeeping for a rejection that has no handler yet costs more than the rest of a refusal.
    else if (outcome === 'refused') void nextMicrotask.then(() => reject(value));
    else reject(value);
  }

  /** Makes a callback that takes the call up again after a wait, in the caller's async context. */
  afterWait<Args extends unknown[]>(step: (...args: Args) => void): (...args: Args) => void {
    const context = captureContext();
    return (...args) => {
      this.forgetTime();
      runAsCaller(context, this.origin, () => step(...args));
    };
  }

  /** Policies share one reading of the clock, since a reading costs as much as a policy. */
  now(clock: Clock): number {
    if (this.readClock !== clock) {
      this.reading = clock.now();
      this.readClock = clock;
    }
    return this.reading;
  }

  /** Has the next `now` read the clock again: after a wait, or after the work. */
  forgetTime(): void {
    this.readClock = undefined;
  }

  keyFor(policy: object): string {
    return this.keys!.get(policy)!;
  }

  /** A policy's own classifiers, and then those of the pipeline. */
  classifiersWith(own: Classifiers): Classifiers {
    return [...own, ...this.pipeline.classifiers];
  }
}
