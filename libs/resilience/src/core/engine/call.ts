import type { Classifiers } from '../failure/classifier.js';
import type { Clock } from '../time/clock.js';
import { abortWith, stopAbortingWith } from './abort.js';
import type { CallTracker, TrackedCall } from './call-tracker.js';
import type { ExecuteOptions, Work } from './context.js';
import type { Durations } from './durations.js';
import type { Effect, EffectJournal, Effects } from './effects.js';
import type { EventListener } from './events.js';
import type { Permit, Result } from './permit.js';
import { awaitedScopes, type EnclosingCall, type Scope, scopeStorage } from './scope.js';
import type { Trace } from './tracer.js';

/** What all the calls of one pipeline have in common. */
export interface CallSite {
  readonly name: string;
  readonly clock: Clock;
  readonly onEvent: EventListener | undefined;
  readonly classifiers: Classifiers;
  /** Those of its policies, and then its own. */
  readonly allClassifiers: Classifiers;
  readonly durations: Durations;
  readonly tracker: CallTracker | undefined;
  /** Whether one of its policies says that the work is not idempotent. */
  readonly forbidsRepeats: boolean;
}

/** What the caller asked for, and how to answer. */
export interface Request {
  readonly work: Work<unknown>;
  readonly options: ExecuteOptions | undefined;
  readonly trace: Trace | undefined;
  /** By policy, for those that hold for each key. */
  readonly keys?: ReadonlyMap<object, string> | undefined;
  readonly resolve: (result: never) => void;
  readonly reject: (error: unknown) => void;
}

export interface RunResult extends Result {
  /** The scope of the attempt that gave the result. Undefined when that attempt's work never began. */
  readonly scope: Scope | undefined;
}

/** A part of a call that ends with one result: an attempt, a sleep, or a strategy's series of them. */
export interface Run {
  /** An attempt's scope, once its work has begun. */
  readonly scope?: Scope | undefined;
  start(): void;
  /** Ends it now. It may be called before `start`, and after the end. */
  abort(reason: unknown): void;
  /** The app is shutting down: let work that runs finish, but wait for no further attempt. */
  windDown(): void;
  /** An effect is about to begin under one of its attempts. It throws to refuse that. */
  admit?(effect: Effect, scope: Scope): void;
}

/** Who started a run. It gets the result once, in the caller's async context. */
export interface Owner {
  conclude(result: RunResult): void;
}

const nextMicrotask = Promise.resolve();

/** What a caller waits for. It starts one run, passes aborts on to it, and answers the caller with its result. */
export class Call implements Owner, TrackedCall, EnclosingCall {
  /** The scope in which the call was made. */
  origin = scopeStorage.getStore();
  index = 0;
  hasBegunWork = false;
  mayRetry = false;
  mayFallBack = false;
  isFallingBack = false;
  effect: Effect | undefined = undefined;
  effects: Effects | undefined = undefined;
  private run: Run | undefined = undefined;
  private readClock: Clock | undefined = undefined;
  private reading = 0;
  private readonly startedAt: number;

  constructor(
    readonly site: CallSite,
    /** Undefined once the caller has its answer. */
    public request: Request | undefined,
  ) {
    this.startedAt = this.now(site.clock);
  }

  /** Without a retry of its own, a call is part of the attempt that made it. */
  get inheritedAttempt(): number {
    return this.request?.options?.attempt ?? (this.origin?.isAwaited ? this.origin.attempt : 1);
  }

  get trace(): Trace | undefined {
    return this.request?.trace;
  }

  get journal(): EffectJournal | undefined {
    return this.request?.options?.journal;
  }

  get skipsWaits(): boolean {
    return this.request?.options?.skipsWaits === true;
  }

  get allClassifiers(): Classifiers {
    return this.site.allClassifiers;
  }

  /** Whatever error ends it, something may have happened. The keeper of a journal judges that for itself. */
  get holdsEffect(): boolean {
    const { effects } = this;
    if (!effects || this.journal) return false;
    return effects.any !== undefined || effects.expected > 0;
  }

  /** An attempt has read from a stream among the arguments, so no other would get the whole of it. */
  get hasSpentInput(): boolean {
    return this.request?.options?.input?.isSpent === true;
  }

  start(run: Run): void {
    const signal = this.request?.options?.signal;
    this.run = run;
    this.site.tracker?.add(this);
    if (signal) abortWith(signal, this);
    this.origin?.adopt(this);
    run.start();
  }

  abort(reason: unknown): void {
    this.run?.abort(reason);
  }

  windDown(): void {
    this.run?.windDown();
  }

  admit(effect: Effect, scope: Scope): void {
    this.run?.admit?.(effect, scope);
  }

  conclude(result: Result): void {
    const request = this.request!;
    const signal = request.options?.signal;
    if (signal) stopAbortingWith(signal, this);
    this.origin?.disown(this);
    this.site.tracker?.remove(this);
    this.site.durations.record(this.now(this.site.clock) - this.startedAt);

    // Work that was abandoned still leads here, and must not keep the arguments or the result alive.
    this.request = undefined;
    this.run = undefined;
    this.origin = undefined;
    answer(request, result);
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
    return this.request!.keys!.get(policy)!;
  }

  /** A policy's own classifiers, and then those of the pipeline. */
  classifiersWith(own: Classifiers): Classifiers {
    return own.length === 0 ? this.site.classifiers : [...own, ...this.site.classifiers];
  }

  /** The permits of the attempts that this call is nested under. */
  *enclosingPermits(): Generator<Permit> {
    for (const scope of awaitedScopes(this.origin)) {
      for (let permit = scope.permits; permit; permit = permit.earlier) yield permit;
    }
  }
}

function answer({ resolve, reject }: Request, { outcome, value }: Result): void {
  if (outcome === 'succeeded') resolve(value as never);
  // Node's bookkeeping for a rejection that has no handler yet costs more than the rest of a refusal.
  else if (outcome === 'refused') void nextMicrotask.then(() => reject(value));
  else reject(value);
}
