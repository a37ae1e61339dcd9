import { askPredicate, callSafely } from '../../call-safely.js';
import type { RunResult } from '../../engine/call.js';
import type { Classifiers } from '../../failure/classifier.js';
import { failureOf } from '../../failure/classify.js';
import { retryAfterOf } from '../../failure/retry-after.js';
import { backoff, spreadAbove } from './backoff.js';
import { innerRetryGaveUp } from './exhausted-errors.js';
import { RetryBudget } from './retry-budget.js';
import type { RetrySettings } from './retry.options.js';
import { RetryableErrors } from './retryable-errors.js';

const LONGEST_RETRY_AFTER = 60_000;

/** A nested call that is not idempotent, and what it did. */
export interface NestedEffect {
  readonly name: string;
  readonly effect: 'uncertain' | 'succeeded';
}

/** What one retry's settings say about an attempt: whether it is worth another, and after how long. */
export class RetryRules {
  budget: RetryBudget | undefined;
  private retryableErrors: RetryableErrors;

  constructor(readonly settings: RetrySettings) {
    this.budget = settings.budget && new RetryBudget(settings.budget);
    this.retryableErrors = new RetryableErrors(settings);
  }

  /** A budget that stays remembers what has been spent. */
  reconfigure(): void {
    const { budget } = this.settings;
    if (budget && this.budget) this.budget.reconfigure(budget);
    else this.budget = budget && new RetryBudget(budget);
    this.retryableErrors = new RetryableErrors(this.settings);
  }

  isSuccess({ outcome, value }: RunResult): boolean {
    const { whenResult } = this.settings;
    if (outcome !== 'succeeded') return false;
    return !whenResult || !askPredicate(whenResult, value);
  }

  isRetryable(result: RunResult, classifiers: Classifiers): boolean {
    const { outcome, value, scope } = result;
    const { idempotent, retryExhausted, when } = this.settings;
    // `whenResult` has asked for another try.
    if (outcome === 'succeeded') return idempotent !== false || !failureOf(value, classifiers).mayHaveHappened;

    if (!this.retryableErrors.has(value, classifiers)) return false;
    if (!retryExhausted && innerRetryGaveUp(scope, value)) return false;
    return !when || askPredicate(when, value);
  }

  /** The nested call whose effect another attempt must not repeat, if there is one. */
  effectInTheWay({ scope }: RunResult): NestedEffect | undefined {
    const { idempotent } = this.settings;
    const { uncertain, succeeded } = scope?.effects ?? {};
    if (uncertain !== undefined && idempotent !== true) return { name: uncertain, effect: 'uncertain' };
    if (succeeded !== undefined && idempotent === false) return { name: succeeded, effect: 'succeeded' };
    return undefined;
  }

  /** The wait after this attempt. Undefined when the attempts or the time have run out. */
  waitAfter(attempt: number, failure: unknown, elapsed: number, classifiers: Classifiers): number | undefined {
    const { settings } = this;
    const { maxDelay, maxDuration = Infinity, random = Math.random } = settings;
    if (attempt > settings.maxRetries) return undefined;

    const asked = retryAfterOf(failure, classifiers);
    if (asked !== undefined && asked > (maxDelay ?? LONGEST_RETRY_AFTER)) return undefined;

    const timeLeft = maxDuration - elapsed;
    const latest = Math.min(maxDelay ?? Infinity, timeLeft);
    const draw = callSafely(random, undefined) ?? 0;
    const askedWait = asked === undefined ? 0 : spreadAbove(asked, settings.jitter, latest, draw);
    const wait = Math.max(backoff(settings, attempt - 1, draw), askedWait);
    return wait <= timeLeft ? wait : undefined;
  }
}
