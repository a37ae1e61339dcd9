import { callSafely, holds } from '../call-safely.js';
import type { Attempt } from '../call/attempt.js';
import type { ExecuteOptions, Work } from '../call/context.js';
import { MethodRetryEvent, publish } from '../events.js';
import { retryAfterOf } from '../failure/retry-after.js';
import { Policy, type SettingsOf } from '../policy.js';
import { backoff } from './backoff.js';
import { innerRetryGaveUp, markExhausted } from './exhausted-errors.js';
import { RetryBudget } from './retry-budget.js';
import { RetryPolicyBuilder } from './retry.builder.js';
import { RETRY, type RetryOptions } from './retry.options.js';
import { RetryableErrors } from './retryable-errors.js';

const LONGEST_RETRY_AFTER = 60_000;

/** Calls again after a failure, with a wait that can grow. When retries run out, the last error is thrown. */
export class RetryPolicy extends Policy {
  /** @internal */
  static readonly spec = RETRY;
  /** @internal */
  declare readonly settings: SettingsOf<typeof RETRY>;
  private readonly retryable = new RetryableErrors(this.settings);
  private readonly budget = this.settings.budget && new RetryBudget(this.settings.budget);

  static builder(): RetryPolicyBuilder<RetryPolicy> {
    return new RetryPolicyBuilder((options) => new RetryPolicy(options));
  }

  constructor(options: RetryOptions = {}) {
    super(RETRY, options);
  }

  /** @internal The wait before the next attempt, or undefined when the call ends with this one. */
  review(attempt: Attempt): number | undefined {
    const { outcome, value, call } = attempt;
    const { attempts } = call.pipeline.stats;
    const { whenResult } = this.settings;
    if (attempt.attempt === 1) this.budget?.firstAttempts.record(attempt.now(this.clock));
    if (outcome === 'aborted' || (outcome === 'succeeded' && !(whenResult && holds(whenResult, value)))) {
      if (outcome === 'aborted') attempts.not_retried++;
      else attempts.success++;
      return undefined;
    }

    const retryable = outcome === 'succeeded' || this.retriesError(attempt);
    const wait = retryable ? this.nextWait(attempt) : undefined;
    const result = !retryable ? 'not_retried' : wait === undefined ? 'exhausted' : 'retried';
    attempts[result]++;
    if (result === 'exhausted' && attempt.attempt > 1) markExhausted(attempt);
    publish(new MethodRetryEvent(call.pipeline.name, attempt.attempt, value, wait), this, call.pipeline);
    return wait;
  }

  private retriesError(attempt: Attempt): boolean {
    const { when, retryExhausted } = this.settings;
    if (!this.retryable.has(attempt.value)) return false;
    if (!retryExhausted && innerRetryGaveUp(attempt)) return false;
    return !when || holds(when, attempt.value);
  }

  /** Undefined when attempts, time or budget have run out, or the app is shutting down. */
  private nextWait(attempt: Attempt): number | undefined {
    const { settings } = this;
    const { call } = attempt;
    if (attempt.attempt > settings.maxRetries || call.pipeline.tracker?.retries === 'none') return undefined;
    const asked = retryAfterOf(attempt.value) ?? 0;
    if (asked > (settings.maxDelay ?? LONGEST_RETRY_AFTER)) return undefined;
    const draw = callSafely(settings.random ?? Math.random, undefined) ?? 0;
    const wait = Math.max(backoff(settings, attempt.attempt - 1, draw), asked);
    const now = attempt.now(this.clock);
    if (now + wait - call.startedAt > (settings.maxDuration ?? Infinity)) return undefined;
    return this.budget?.trySpend(now) === false ? undefined : wait;
  }
}

/** Retries a block of code, under the name that Spring gives it. */
export class RetryTemplate {
  private readonly policy: RetryPolicy;

  constructor(policy: RetryPolicy | RetryOptions = {}) {
    this.policy = policy instanceof RetryPolicy ? policy : new RetryPolicy(policy);
  }

  invoke<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    return this.policy.execute(work, options);
  }
}
