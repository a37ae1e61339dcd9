import { describe, expect, it } from '@jest/globals';
import {
  CircuitBreakerPolicy,
  ConcurrencyLimitPolicy,
  createPipeline,
  RateLimitPolicy,
  RetryPolicy,
  TimeLimitPolicy,
} from '../index.js';

const make = {
  Retry: (options) => new RetryPolicy(options),
  'Retry budget': (budget) => new RetryPolicy({ budget }),
  'Circuit breaker': (options) => new CircuitBreakerPolicy(options),
  'Concurrency limit': (options) => new ConcurrencyLimitPolicy(options),
  'Rate limit': (options) => new RateLimitPolicy({ limit: 1, ...options }),
  'Time limit': (options) => new TimeLimitPolicy(options),
  createPipeline,
};
const DURATION = 'a duration such as 500ms, 2s, 1m or PT5S';
const POSITIVE = 'a duration above 0, such as 500ms, 2s, 1m or PT5S';
const PERCENTAGE = 'a percentage above 0, up to 100';
const ERRORS =
  "a list in which each entry is an error's class, name or code, the word transient, or one of java.net.ConnectException, java.net.SocketTimeoutException";
const now = () => 0;

describe.each<any>([
  [
    'Retry',
    'maxRetries',
    'a whole number, 0 or more',
    [0, '12', ' 3 ', Infinity],
    [-1, 1.5, NaN, '', '3x', 'x3', '0x10', null, [3]],
  ],
  ['Retry', 'maxAttempts', 'a whole number, 1 or more', [1], [0]],
  ['Retry', 'delay', DURATION, [0, '2s'], [-1, NaN, 'soon']],
  ['Retry', 'initialIntervalMs', DURATION, [0], [-1]],
  ['Retry', 'maxDelay', DURATION, [0], [-1]],
  ['Retry', 'maxDuration', DURATION, [0], [-1]],
  ['Retry', 'multiplier', 'a number, 1 or more', [1, '1.25'], [0.99, Infinity, NaN]],
  [
    'Retry',
    'jitter',
    'a duration such as 100ms, or a share from 0% to 100%',
    [0, '1s', '0%', '100%', ' 12.25 % '],
    ['101%', '-1%', '5%x', -1],
  ],
  ['Retry', 'idempotent', 'true or false', [true, false], ['no', 0]],
  [
    'Retry',
    'includes',
    ERRORS,
    [[], [Error, 'A', 1], 'A,B'],
    [Error, [''], ['A', ' '], [{}], [now], ['com.bank.Oops'], ['A', 'java.io.Nope']],
  ],
  ['Retry', 'when', 'a function', [now], [true]],
  ['Retry', 'budget', 'an object with ratio and minPerSecond', [{}], [true, null]],
  ['Retry', 'name', 'text that is not empty', ['a'], ['', 1]],
  [
    'Retry',
    'clock',
    'a clock, with now() and setTimer()',
    [{ now, setTimer: now }],
    [{ now }, { setTimer: now }, null],
  ],
  ['Retry budget', 'ratio', 'a number, 0 or more', [0], [-0.1]],
  ['Circuit breaker', 'failureRateThreshold', PERCENTAGE, [0.1, 100], [0, 100.1]],
  ['Circuit breaker', 'slowCallRateThreshold', PERCENTAGE, [100], [0]],
  ['Circuit breaker', 'minimumNumberOfCalls', 'a whole number, 1 or more', [1], [0]],
  ['Circuit breaker', 'slidingWindowSize', 'a whole number from 1 to 1000000', [1, 1e6], [0, 1e6 + 1]],
  [
    'Circuit breaker',
    'slidingWindowType',
    'one of TIME_BASED, COUNT_BASED',
    ['count-based', ' timeBased '],
    ['count', 1],
  ],
  ['Circuit breaker', 'maxWaitDurationInHalfOpenState', POSITIVE, [1], [0]],
  ['Circuit breaker', 'state', 'one of auto, forced-open, forced-closed', ['auto', 'FORCED_OPEN'], ['open']],
  ['Concurrency limit', 'limit', 'a whole number, 1 or more', [1], [0]],
  ['Rate limit', 'limit', 'a whole number from 1 to 1000000000', [1e9], [0, Infinity]],
  ['Rate limit', 'period', POSITIVE, [1], [0]],
  ['Time limit', 'duration', POSITIVE, [1], [0, -1]],
  [
    'createPipeline',
    'retry',
    'options or a RetryPolicy',
    [{}, new RetryPolicy()],
    [true, null, new CircuitBreakerPolicy()],
  ],
])('%s: %s', (owner, key, expected, good, bad) => {
  it(`must be ${expected}`, () => {
    for (const value of good) expect(() => make[owner]({ [key]: value })).not.toThrow();
    for (const value of bad)
      expect(() => make[owner]({ [key]: value })).toThrow(`${owner}: ${key} must be ${expected}`);
  });
});

it.each<any>([
  ['Retry', { delay: 'soon' }, `delay must be ${DURATION}, not 'soon'.`],
  ['Retry', 3, 'the options must be an object, not 3.'],
  ['Retry', null, 'the options must be an object, not null.'],
  ['Retry', { maxRetries: 3, maxAttempts: 3 }, 'maxRetries and maxAttempts are one option, and they disagree.'],
  ['Retry', { toString: 1 }, 'toString is not an option.'],
  [
    'Time limit',
    { timeout: undefined },
    'timeout is not an option. Choose from name, clock, onEvent, classifiers, duration.',
  ],
  ['Time limit', {}, 'duration is required.'],
  ['Rate limit', { limit: undefined }, 'limit is required.'],
  ['Concurrency limit', {}, 'limit is required.'],
])('%s refuses %p', (owner, options, message) => {
  expect(() => make[owner](options)).toThrow(`${owner}: ${message}`);
});

it.each([
  [{ maxRetries: 3, maxAttempts: 4 }, { maxRetries: 3 }],
  [{ includes: ['A'], retryableExceptions: 'A' }, { includes: ['A'] }],
  [{ delay: undefined }, { delay: 1000 }],
  [
    { idempotent: ' FALSE ', retryExhausted: 'True' },
    { idempotent: false, retryExhausted: true },
  ],
])('%j is read as %j', (options, settings) => {
  expect(make.Retry(options).settings).toMatchObject(settings);
});
