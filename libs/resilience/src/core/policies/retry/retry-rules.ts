import { askPredicate, callSafely } from '../../call-safely.js';
import type { RunResult } from '../../engine/call.js';
import { callerOf } from '../../engine/caller.js';
import { awaitedScopes, type Scope } from '../../engine/scope.js';
import { causes } from '../../failure/causes.js';
import type { Classifiers } from '../../failure/classifier.js';
import { ErrorSelection } from '../../failure/error-filter.js';
import { asksForNoRetry, retryAfterOf } from '../../failure/retry-after.js';
import { backoff, spreadAbove } from './backoff.js';
import { RetryBudget } from './retry-budget.js';
import type { RetrySettings } from './retry.options.js';

export const LONGEST_RETRY_AFTER = 60_000;

/** What one retry's settings say about an attempt: whether it is worth another, and after how long. */
export class RetryRules {
  budget: RetryBudget | undefined;
  private retryableErrors: ErrorSelection;

  constructor(readonly settings: RetrySettings) {
    this.budget = settings.budget && new RetryBudget(settings.budget);
    this.retryableErrors = new ErrorSelection(settings);
  }

  /** A budget that stays remembers what has been spent. */
  reconfigure(): void {
    const { budget } = this.settings;
    if (budget && this.budget) this.budget.reconfigure(budget);
    else this.budget = budget && new RetryBudget(budget);
    this.retryableErrors = new ErrorSelection(this.settings);
  }

  isSuccess({ outcome, value }: RunResult): boolean {
    const { whenResult } = this.settings;
    if (outcome !== 'succeeded') return false;
    return !whenResult || !askPredicate(whenResult, value);
  }

  isRetryable(result: RunResult, classifiers: Classifiers, method: string): boolean {
    const { outcome, value, scope } = result;
    const { retryExhausted, when } = this.settings;
    // `whenResult` has asked for another try.
    if (outcome === 'succeeded') return true;

    if (!this.retryableErrors.has(value, classifiers, method)) return false;
    if (!retryExhausted && (innerRetryGaveUp(scope, value) || asksForNoRetry(value))) return false;
    return !when || askPredicate(when, value);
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

/** The errors that retries have given up on under one attempt. */
class ExhaustedErrors {
  /** Held weakly, so that a long attempt which catches many such errors does not grow. */
  private readonly objects = new WeakSet<object>();
  private lastPrimitive: { value: unknown } | undefined;

  add(error: unknown): void {
    if (isObject(error)) this.objects.add(error);
    else this.lastPrimitive = { value: error };
  }

  has(error: unknown): boolean {
    if (isObject(error)) return this.objects.has(error);
    return this.lastPrimitive !== undefined && this.lastPrimitive.value === error;
  }
}

// The mark goes on the enclosing attempts, not on the error, which may be frozen or thrown again by a later call.
const byScope = new WeakMap<Scope, ExhaustedErrors>();

/** Tells the attempts around a call that its retry gave up on this error. */
export function markExhausted(origin: Scope | undefined, error: unknown): void {
  const caller = callerOf(origin);
  if (caller) caller.retryGaveUp = true;
  for (const scope of awaitedScopes(origin)) {
    const errors = byScope.get(scope) ?? new ExhaustedErrors();
    errors.add(error);
    byScope.set(scope, errors);
  }
}

function innerRetryGaveUp(scope: Scope | undefined, error: unknown): boolean {
  const errors = scope && byScope.get(scope);
  return errors !== undefined && causes(error).some((link) => errors.has(link));
}

function isObject(value: unknown): value is object {
  return Object(value) === value;
}
