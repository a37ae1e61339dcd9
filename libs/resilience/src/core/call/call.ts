import { AsyncResource } from 'node:async_hooks';
import { inspect } from 'node:util';
import type { Timer } from '../time/clock.js';
import { unwatch, watch } from './abort-watch.js';
import { Attempt } from './attempt.js';
import type { TrackedCall } from './call-tracker.js';
import { currentAttempt, type Work } from './context.js';
import type { Plan } from './plan.js';

export interface ExecuteOptions {
  /** Ends a sleep, a queue wait or a running attempt at once, with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** @internal The attempt's number, where something other than a retry counts them, as jobs do. */
  attempt?: number;
}

export function execute<T>(plan: Plan, work: Work<T>, options?: ExecuteOptions): Promise<T> {
  return new Promise<unknown>((resolve, reject) => {
    const signal = options?.signal;
    if (typeof work !== 'function') throw mistake(plan, 'the work must be a function', work);
    if (signal && typeof signal.aborted !== 'boolean')
      throw mistake(plan, 'signal must be an AbortSignal', signal);
    new Call(plan, work, options, resolve, reject).start();
  }) as Promise<T>;
}

function mistake({ name }: Plan, rule: string, given: unknown): TypeError {
  return new TypeError(`${name}: ${rule}, not ${inspect(given, { depth: -1 })}.`);
}

/** What a caller waits for: one attempt after another, with the retry's sleeps between them. */
export class Call implements TrackedCall {
  previous: TrackedCall | undefined = undefined;
  next: TrackedCall | undefined = undefined;
  parent = currentAttempt() as Attempt | undefined;
  readonly startedAt: number;

  private readonly signal: AbortSignal | undefined;
  private attempt: Attempt;
  private sleep: Timer | undefined = undefined;
  private context: AsyncResource | undefined = undefined;

  constructor(
    readonly plan: Plan,
    readonly work: Work<unknown>,
    options: ExecuteOptions | undefined,
    private readonly resolve: (result: unknown) => void,
    private readonly reject: (error: unknown) => void,
  ) {
    this.signal = options?.signal;
    this.attempt = new Attempt(this, plan.retry ? 1 : (options?.attempt ?? this.parent?.attempt ?? 1));
    this.startedAt = this.attempt.now(plan.clock);
  }

  start(): void {
    if (this.signal) watch(this.signal, this);
    this.plan.tracker?.add(this);
    if (this.signal?.aborted) this.abort(this.signal.reason);
    else this.parent?.adopt(this);
    this.attempt.advance();
  }

  abort(reason: unknown): void {
    if (this.sleep) this.settle(this.reject, reason, this.plan.clock.now());
    else this.attempt.interrupt('aborted', reason);
  }

  giveUpIfSleeping(): void {
    if (this.sleep) this.settleWith(this.attempt, this.plan.clock.now());
  }

  /** Takes an attempt's outcome, and either sleeps before the next attempt or answers the caller. */
  conclude(attempt: Attempt): void {
    const wait = this.plan.retry?.review(attempt);
    if (wait === undefined) return this.settleWith(attempt, attempt.now(this.plan.clock));
    this.keepContext();
    this.sleep = this.plan.clock.setTimer(() => this.inCallerContext(() => this.retry()), wait);
    // An event listener may have aborted the call, or begun a shutdown, while it was neither trying nor sleeping.
    if (this.signal?.aborted) this.abort(this.signal.reason);
    else if (this.plan.tracker?.mayRetry === false) this.giveUpIfSleeping();
    else this.parent?.adopt(this);
  }

  /** Remembers the caller's async context, before a wait that a shared timer or another caller will end. */
  keepContext(): void {
    this.context ??= new AsyncResource('ResilientCall');
  }

  inCallerContext(step: () => void): void {
    if (this.context) this.context.runInAsyncScope(step);
    else step();
  }

  private retry(): void {
    this.sleep = undefined;
    this.attempt = new Attempt(this, this.attempt.attempt + 1);
    this.attempt.advance();
  }

  private settleWith({ outcome, value }: Attempt, now: number): void {
    this.settle(outcome === 'succeeded' ? this.resolve : this.reject, value, now);
  }

  private settle(answer: (value: unknown) => void, value: unknown, now: number): void {
    this.sleep?.cancel();
    this.sleep = undefined;
    if (this.signal) unwatch(this.signal, this);
    this.parent?.disown(this);
    this.plan.stats.recordCall(now - this.startedAt);
    this.plan.tracker?.remove(this);
    // Timers and sockets that the work opened hold its context; they must not hold every call before it too.
    this.parent = this.context = undefined;
    answer(value);
  }
}
