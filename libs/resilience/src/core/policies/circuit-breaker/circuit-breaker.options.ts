import { type ErrorMatcher, errorMatchers } from '../../failure/error-filter.js';
import { KEY_RULES, type KeyOptions } from '../../engine/keys.js';
import { option, optionsSpec, type PolicyOptions, type SettingsOf } from '../../engine/options.js';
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

export const CIRCUIT_BREAKER_OPTIONS = optionsSpec('Circuit breaker', {
  failureRateThreshold: option(percentage, 'Opens at this percentage of failed calls.', 50),
  slowCallRateThreshold: option(percentage, 'Opens at this percentage of slow calls, even if they succeed.', 70),
  slowCallDurationThreshold: option(duration, 'A call that takes longer is slow.', 2000),
  minimumNumberOfCalls: option(wholeNumber(1), 'No verdict on fewer calls.', 20),
  slidingWindowType: option(
    oneOf('TIME_BASED', 'COUNT_BASED'),
    "Whether the window's size is in seconds or in calls.",
    'TIME_BASED',
  ),
  slidingWindowSize: option(wholeNumber(1, LARGEST_WINDOW), 'How many seconds or calls the rates are taken over.', 60),
  waitDurationInOpenState: option(duration, 'How long it refuses calls before it probes.', 60_000),
  permittedNumberOfCallsInHalfOpenState: option(wholeNumber(1, LARGEST_WINDOW), 'How many probes it admits.', 10),
  maxWaitDurationInHalfOpenState: option(
    positiveDuration,
    'Opens again when all probes are out and give no verdict in this time.',
    60_000,
  ),
  recordExceptions: option(
    errorMatchers,
    "Only these errors count as failures. Unset: all but permanent errors and the caller's mistakes.",
  ),
  ignoreExceptions: option(errorMatchers, 'These errors count as nothing.'),
  state: option(oneOf('auto', 'forced-open', 'forced-closed'), 'Holds the breaker open or closed.', 'auto'),
  ...KEY_RULES,
});

export type CircuitBreakerSettings = SettingsOf<typeof CIRCUIT_BREAKER_OPTIONS>;
