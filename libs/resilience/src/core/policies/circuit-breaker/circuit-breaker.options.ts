import { type ErrorMatcher, errorMatchers } from '../../failure/error-filter.js';
import { KEY_DEFAULTS, KEY_RULES, type KeyOptions } from '../../engine/keys.js';
import type { PolicyOptions, SettingsOf } from '../../engine/policy.js';
import { duration, oneOf, percentage, positiveDuration, wholeNumber } from '../../options/rules.js';
import type { Duration } from '../../time/duration.js';

export type CircuitMode = 'auto' | 'forced-open' | 'forced-closed';

/** The names are Resilience4j's. */
export interface CircuitBreakerOptions extends PolicyOptions, KeyOptions {
  /** Opens at this percentage of failed calls. Default: 50. */
  failureRateThreshold?: number;
  /** Opens at this percentage of slow calls, even if they succeed. Default: 70. */
  slowCallRateThreshold?: number;
  /** A call that takes longer is slow. Default: 2 s. */
  slowCallDurationThreshold?: Duration;
  /** No verdict on fewer calls. Default: 20. */
  minimumNumberOfCalls?: number;
  /** Whether the window's size is in seconds or in calls. Default: `TIME_BASED`. */
  slidingWindowType?: 'TIME_BASED' | 'COUNT_BASED';
  /** Default: 60. */
  slidingWindowSize?: number;
  /** How long it refuses calls before it probes. Default: 60 s. */
  waitDurationInOpenState?: Duration;
  /** How many probes it admits. Default: 10. */
  permittedNumberOfCallsInHalfOpenState?: number;
  /** Opens again when all probes are out and give no verdict in this time. Default: 60 s. */
  maxWaitDurationInHalfOpenState?: Duration;
  /** Only these count as failures. Default: all but permanent errors and the caller's own mistakes. */
  recordExceptions?: readonly ErrorMatcher[];
  /** These count as nothing. */
  ignoreExceptions?: readonly ErrorMatcher[];
  /** Holds the breaker open or closed from the start. Default: `auto`. */
  state?: CircuitMode;
}

const LARGEST_WINDOW = 1_000_000;

const rules = {
  failureRateThreshold: percentage,
  slowCallRateThreshold: percentage,
  slowCallDurationThreshold: duration,
  minimumNumberOfCalls: wholeNumber(1),
  slidingWindowType: oneOf('TIME_BASED', 'COUNT_BASED'),
  slidingWindowSize: wholeNumber(1, LARGEST_WINDOW),
  waitDurationInOpenState: duration,
  permittedNumberOfCallsInHalfOpenState: wholeNumber(1, LARGEST_WINDOW),
  maxWaitDurationInHalfOpenState: positiveDuration,
  recordExceptions: errorMatchers,
  ignoreExceptions: errorMatchers,
  state: oneOf('auto', 'forced-open', 'forced-closed'),
  ...KEY_RULES,
};

const defaults = {
  failureRateThreshold: 50,
  slowCallRateThreshold: 70,
  slowCallDurationThreshold: 2000,
  minimumNumberOfCalls: 20,
  slidingWindowType: 'TIME_BASED',
  slidingWindowSize: 60,
  waitDurationInOpenState: 60_000,
  permittedNumberOfCallsInHalfOpenState: 10,
  maxWaitDurationInHalfOpenState: 60_000,
  state: 'auto',
  ...KEY_DEFAULTS,
};

export const CIRCUIT_BREAKER_OPTIONS = { label: 'Circuit breaker', rules, defaults };

export type CircuitBreakerSettings = SettingsOf<typeof CIRCUIT_BREAKER_OPTIONS>;
