import { callSafely, holds } from '../call-safely.js';
import type { Attempt } from '../call/attempt.js';
import type { Plan } from '../call/plan.js';
import { MethodRetryEvent, publish } from '../events.js';
import { retryAfterOf } from '../failure/retry-after.js';
import { POLICY_RULES } from '../options/policy.options.js';
import { readOptions, type Settings } from '../options/read-options.js';
import { Policy } from '../policy.js';
import { backoff } from './backoff.js';
import { innerRetryGaveUp, markExhausted } from './exhausted-errors.js';
import { RetryBudget } from './retry-budget.js';
import { RetryPolicyBuilder } from './retry.builder.js';
import {
  BUDGET_DEFAULTS,
  BUDGET_RULES,
  RETRY_CODE_RULES,
  RETRY_DEFAULTS,
  RETRY_RULES,
  type RetryOptions,
} from './retry.options.js';
import { RetryableErrors } from './retryable-errors.js';

const RULES = { ...POLICY_RULES, ...RETRY_RULES, ...RETRY_CODE_RULES };
const LONGEST_RETRY_AFTER = 60_000;

/** Calls again after a failure, with a wait that can grow. When retries run out, the last error is thrown. */
export class RetryPolicy extends Policy {
  /** @internal */
  readonly settings: Omit<typeof RETRY_DEFAULTS, 'jitter'> &
    Settings<typeof RULES> & { jitter: number | string };
  private readonly retryable: RetryableErrors;
  private readonly budget: RetryBudget | undefined;

  static builder(): RetryPolicyBuilder<RetryPolicy> {
    return new RetryPolicyBuilder((options) => new RetryPolicy(options));
  }

  constructor(options: RetryOptions = {}) {
    const settings = { ...RETRY_DEFAULTS, ...readOptions('Retry', RULES, options) };
    super(settings);
    this.settings = settings;
    this.retryable = new RetryableErrors(settings);
    this.budget =
      settings.budget &&
      new RetryBudget({ ...BUDGET_DEFAULTS, ...readOptions('Retry budget', BUDGET_RULES, settings.budget) });
  }

  /** @internal */
  review(attempt: Attempt): number | undefined {
    const { attempts } = attempt.call.plan.stats;
    if (attempt.attempt === 1) this.budget?.recordFirstAttempt(attempt.now(this.clock));
    if (attempt.outcome === 'aborted') {
      attempts.not_retried++;
      return undefined;
    }
    if (attempt.outcome === 'succeeded' && !this.rejectsResult(attempt.value)) {
      attempts.success++;
      return undefined;
    }
    const retryable = attempt.outcome === 'succeeded' || this.retriesError(attempt);
    const wait = retryable ? this.nextWait(attempt) : undefined;
    if (!retryable) attempts.not_retried++;
    else if (wait !== undefined) attempts.retried++;
    else {
      attempts.exhausted++;
      if (attempt.attempt > 1) markExhausted(attempt);
    }
    this.announce(attempt, wait);
    return wait;
  }

  /** @internal */
  protected parts(): Pick<Plan, 'retry' | 'guards'> {
    return { retry: this, guards: [] };
  }

  private rejectsResult(value: unknown): boolean {
    const { whenResult } = this.settings;
    return whenResult !== undefined && holds(whenResult, value);
  }

  private retriesError(attempt: Attempt): boolean {
    const { when, retryExhausted } = this.settings;
    if (!this.retryable.has(attempt.value)) return false;
    if (!retryExhausted && innerRetryGaveUp(attempt)) return false;
    return when === undefined || holds(when, attempt.value);
  }

  /** Undefined when attempts, time or budget have run out, or the app is shutting down. */
  private nextWait(attempt: Attempt): number | undefined {
    const { settings } = this;
    const { call } = attempt;
    if (attempt.attempt > settings.maxRetries || call.plan.tracker?.mayRetry === false) return undefined;
    const asked = retryAfterOf(attempt.value) ?? 0;
    if (asked > (settings.maxDelay ?? LONGEST_RETRY_AFTER)) return undefined;
    const draw = callSafely(settings.random ?? Math.random, undefined) ?? 0;
    const wait = Math.max(backoff(settings, attempt.attempt - 1, draw), asked);
    const now = attempt.now(this.clock);
    if (now + wait - call.startedAt > (settings.maxDuration ?? Infinity)) return undefined;
    return this.budget?.trySpend(now) === false ? undefined : wait;
  }

  private announce({ call: { plan }, attempt, value }: Attempt, wait: number | undefined): void {
    publish(new MethodRetryEvent(plan.name, attempt, value, wait), this.onEvent, plan.onEvent);
  }
}
