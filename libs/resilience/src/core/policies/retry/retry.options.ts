import { type ErrorMatcher, errorMatchers } from '../../failure/error-filter.js';
import type { PolicyOptions, SettingsOf } from '../../engine/policy.js';
import {
  alias,
  callback,
  duration,
  flag,
  numberFrom,
  objectWhere,
  type Rule,
  share,
  wholeNumber,
} from '../../options/rules.js';
import type { Duration } from '../../time/duration.js';

export interface RetryBudgetOptions {
  /** Retries allowed for each first attempt of the last 10 s. Default: 0.2. */
  ratio?: number;
  /** Retries allowed whatever the traffic. Default: 10. */
  minPerSecond?: number;
}

export interface RetryOptions extends PolicyOptions {
  /** Default: 3, which makes four calls in all. */
  maxRetries?: number;
  /** `maxRetries`, counting the first call too. */
  maxAttempts?: number;
  /** The first wait. Default: 1 s. */
  delay?: Duration;
  /** Same as `delay`. */
  initialIntervalMs?: Duration;
  /** Each wait is this many times the last. Default: 1. */
  multiplier?: number;
  /** The longest wait. Default: none. */
  maxDelay?: Duration;
  /** Same as `maxDelay`. */
  maxIntervalMs?: Duration;
  /** Spreads the waits, by a duration or by a share such as `'20%'`. Default: 0. */
  jitter?: Duration;
  /** Only these are retried. Default: all but permanent errors and this library's refusals. */
  includes?: readonly ErrorMatcher[];
  /** Same as `includes`. */
  retryableExceptions?: readonly ErrorMatcher[];
  /** These are never retried. */
  excludes?: readonly ErrorMatcher[];
  /** Same as `excludes`. */
  ignoreExceptions?: readonly ErrorMatcher[];
  /**
   * False: the work is an effect, which nothing repeats once it has happened or may have.
   * True: the work checks before it acts, so it is retried even then.
   */
  idempotent?: boolean;
  /** Narrows what is retried further. */
  when?(this: void, error: unknown): boolean;
  /** Retries a call that returned such a value. */
  whenResult?(this: void, value: unknown): boolean;
  /** No retry begins later than this after the call did. Default: none. */
  maxDuration?: Duration;
  /** Caps the retries of all this policy's calls together. Default: none. */
  budget?: RetryBudgetOptions;
  /** Retries even an error that an inner retry gave up on. Default: false. */
  retryExhausted?: boolean;
  /** Draws the jitter, from [0, 1). Default: `Math.random`. */
  random?: () => number;
}

const jitter: Rule<number | `${number}%`> = {
  expected: `a duration such as 100ms, or ${share.expected}`,
  read: (value) => share.read(value) ?? duration.read(value),
};

export const BUDGET_OPTIONS = {
  label: 'Retry budget',
  rules: { ratio: numberFrom(0), minPerSecond: numberFrom(0) },
  defaults: { ratio: 0.2, minPerSecond: 10 },
};

/** What a config file can say, `budget` aside. */
export const RETRY_RULES = {
  maxRetries: wholeNumber(0),
  maxAttempts: alias('maxRetries', wholeNumber(1), (attempts) => attempts - 1),
  delay: duration,
  initialIntervalMs: alias('delay', duration),
  multiplier: numberFrom(1),
  maxDelay: duration,
  maxIntervalMs: alias('maxDelay', duration),
  jitter,
  includes: errorMatchers,
  retryableExceptions: alias('includes', errorMatchers),
  excludes: errorMatchers,
  ignoreExceptions: alias('excludes', errorMatchers),
  idempotent: flag,
  maxDuration: duration,
  retryExhausted: flag,
};

export const RETRY_OPTIONS = {
  label: 'Retry',
  rules: {
    ...RETRY_RULES,
    budget: objectWhere<RetryBudgetOptions>('an object with ratio and minPerSecond'),
    when: callback<(error: unknown) => boolean>(),
    whenResult: callback<(value: unknown) => boolean>(),
    random: callback<() => number>(),
  },
  // `idempotent` has none: saying true is a promise that leaving it out is not.
  defaults: { maxRetries: 3, delay: 1000, multiplier: 1, jitter: 0, retryExhausted: false },
};

export type RetrySettings = SettingsOf<typeof RETRY_OPTIONS>;
