import { inspect } from 'node:util';
import type { Guard } from './call/attempt.js';
import type { CallTracker } from './call/call-tracker.js';
import { Call } from './call/call.js';
import type { ExecuteOptions, Work } from './call/context.js';
import type { Policies } from './create-pipeline.js';
import type { PolicyOptions } from './policy.js';
import { type Clock, systemClock } from './time/clock.js';

/** Upper bounds, in milliseconds. */
export const DURATION_BUCKETS = [5, 25, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, Infinity];

/** Policies in their fixed order, and all else that their calls have in common. */
export class PolicyPipeline {
  readonly name: string;
  readonly clock: Clock;
  readonly onEvent: PolicyOptions['onEvent'];
  readonly retry: Policies['retry'];
  /** Outermost first. */
  readonly guards: Guard[];
  /** Plain numbers, which the metrics read at scrape time. A call counts in the first bucket that it fits. */
  readonly stats = {
    attempts: { success: 0, retried: 0, exhausted: 0, not_retried: 0 },
    durations: new Float64Array(DURATION_BUCKETS.length),
    totalDuration: 0,
  };

  constructor(
    readonly policies: Policies,
    options: PolicyOptions,
    readonly tracker?: CallTracker,
  ) {
    const { retry, rateLimit, concurrencyLimit, circuitBreaker, timeLimit } = policies;
    // An open circuit refuses before the call queues or spends a token.
    const earlyCheck = (rateLimit ?? concurrencyLimit) && circuitBreaker?.earlyCheck;
    this.guards = [earlyCheck, rateLimit, concurrencyLimit, circuitBreaker, timeLimit].filter((guard) => !!guard);
    this.retry = retry;
    this.name = options.name ?? retry?.name ?? 'default';
    this.clock = retry?.clock ?? options.clock ?? systemClock;
    this.onEvent = options.onEvent;
  }

  execute<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    return new Promise((resolve, reject) => {
      const signal = options?.signal;
      if (typeof work !== 'function') throw this.mistake('the work must be a function', work);
      if (signal && typeof signal.aborted !== 'boolean') throw this.mistake('signal must be an AbortSignal', signal);
      new Call(this, work, options, resolve, reject).start();
    });
  }

  recordDuration(duration: number): void {
    let bucket = 0;
    while (duration > DURATION_BUCKETS[bucket]!) bucket++;
    this.stats.durations[bucket]!++;
    this.stats.totalDuration += duration;
  }

  private mistake(rule: string, given: unknown): TypeError {
    return new TypeError(`${this.name}: ${rule}, not ${inspect(given, { depth: -1 })}.`);
  }
}
