import { AsyncResource } from 'node:async_hooks';
import type { PolicyPipeline } from '../pipeline.js';
import type { Timer } from '../time/clock.js';
import { unwatch, watch } from './abort.js';
import { Attempt } from './attempt.js';
import { attemptStorage, currentAttempt, type ExecuteOptions, type Work } from './context.js';

const nextMicrotask = Promise.resolve();
// Node's own default, but in an object that is quicker to read.
const RESOURCE_OPTIONS = { requireManualDestroy: false };

/** What a caller waits for: one attempt after another, with the retry's sleeps between them. */
export class Call {
  parent = currentAttempt() as Attempt | undefined;
  /** Its place in the tracker. */
  index = 0;
  readonly startedAt: number;
  private readonly signal: AbortSignal | undefined;
  private attempt: Attempt;
  private sleep: Timer | undefined = undefined;
  private context: AsyncResource | undefined = undefined;

  constructor(
    readonly pipeline: PolicyPipeline,
    readonly work: Work<unknown>,
    options: ExecuteOptions | undefined,
    private readonly resolve: (result: never) => void,
    private readonly reject: (error: unknown) => void,
  ) {
    this.signal = options?.signal;
    this.attempt = new Attempt(this, pipeline.retry ? 1 : (options?.attempt ?? this.parent?.attempt ?? 1));
    this.startedAt = this.attempt.now(pipeline.clock);
  }

  start(): void {
    if (this.signal) watch(this.signal, this);
    if (this.pipeline.tracker) this.index = this.pipeline.tracker.calls.push(this) - 1;
    this.heedAborts();
    this.attempt.advance();
  }

  abort(reason: unknown): void {
    if (this.sleep) this.settle('aborted', reason, this.pipeline.clock.now());
    else this.attempt.interrupt('aborted', reason);
  }

  giveUpIfSleeping(): void {
    if (this.sleep) this.settle(this.attempt.outcome, this.attempt.value, this.pipeline.clock.now());
  }

  /** Takes an attempt's outcome, and either sleeps before the next attempt or answers the caller. */
  conclude(attempt: Attempt): void {
    const { retry, clock, tracker } = this.pipeline;
    const wait = retry?.review(attempt);
    if (wait === undefined) return this.settle(attempt.outcome, attempt.value, attempt.now(clock));
    this.keepContext();
    const wake = (): void => this.inCallerContext(() => this.retry());
    this.sleep = clock.setTimer(wake, tracker?.retries === 'at once' ? 0 : wait);
    // An event listener may have aborted the call, or begun a shutdown, while it was neither trying nor sleeping.
    this.heedAborts();
    if (tracker?.retries === 'none') this.giveUpIfSleeping();
  }

  /** Remembers the caller's async context, before a wait that a shared timer or another caller may end. */
  keepContext(): AsyncResource {
    return (this.context ??= new AsyncResource('ResilientCall', RESOURCE_OPTIONS));
  }

  /** Before Node 24, work leaves its attempt on the context that it ran in: so each is used once, and is reset. */
  inCallerContext(step: () => void): void {
    const { context } = this;
    this.context = undefined;
    if (context) context.runInAsyncScope(() => attemptStorage.run(this.parent, step));
    else step();
  }

  private heedAborts(): void {
    if (this.signal?.aborted) this.abort(this.signal.reason);
    else this.parent?.adopt(this);
  }

  private retry(): void {
    this.sleep = undefined;
    this.attempt = new Attempt(this, this.attempt.attempt + 1);
    this.attempt.advance();
  }

  private settle(outcome: Attempt['outcome'], value: unknown, now: number): void {
    this.sleep?.cancel();
    if (this.signal) unwatch(this.signal, this);
    this.parent?.disown(this);
    this.pipeline.recordDuration(now - this.startedAt);
    this.pipeline.tracker?.remove(this);
    // Timers and sockets that the work opened hold its context; they must not hold every call before it too.
    this.sleep = this.parent = this.context = undefined;
    if (outcome === 'succeeded') this.resolve(value as never);
    // Node's bookkeeping for a rejection that has no handler yet costs more than the rest of a refusal.
    else if (outcome === 'refused') void nextMicrotask.then(() => this.reject(value));
    else this.reject(value);
  }
}
