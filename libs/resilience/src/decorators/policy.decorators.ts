import type * as core from '../core/index.js';
import { decorate } from './decorate.js';
import type { DecoratorOptions, KeyedDecoratorOptions, PolicyDecorator } from './decorator-types.js';

/** Answers a failed call with `handler`, a method's name or a function, which gets `(error, ...args)`. */
export function Fallback(
  handler: string | core.FallbackOptions['handler'],
  options?: DecoratorOptions<Omit<core.FallbackOptions, 'handler'>>,
): PolicyDecorator {
  return decorate('fallback', { ...options, handler });
}

/** Calls the method again after a failure. Takes options, or the name of a `retry.instances` entry. */
export function Retryable(options?: DecoratorOptions<core.RetryOptions> | string): PolicyDecorator {
  return decorate('retry', options);
}

/** Starts another attempt beside a slow one. Takes the delay, options, or the name of a `hedge.instances` entry. */
export function Hedge(options?: DecoratorOptions<core.HedgeOptions> | core.Duration): PolicyDecorator {
  return decorate('hedge', options);
}

/** Paces calls to the method. Takes options, or the name of a `rate-limit.instances` entry. */
export function RateLimit(options?: KeyedDecoratorOptions<core.RateLimitOptions> | string): PolicyDecorator {
  return decorate('rateLimit', options);
}

/** Bounds how many calls run at once. Takes the limit, options, or a name; one name is one limit. */
export function ConcurrencyLimit(
  options?: KeyedDecoratorOptions<core.ConcurrencyLimitOptions> | number | string,
): PolicyDecorator {
  return decorate('concurrencyLimit', options);
}

/** Stops calling a failing dependency for a while. Takes options or a name; one name is one breaker. */
export function CircuitBreaker(options?: KeyedDecoratorOptions<core.CircuitBreakerOptions> | string): PolicyDecorator {
  return decorate('circuitBreaker', options);
}

/** Bounds each attempt. Takes the duration, options, or the name of a `time-limit.instances` entry. */
export function TimeLimit(options?: DecoratorOptions<core.TimeLimitOptions> | core.Duration): PolicyDecorator {
  return decorate('timeLimit', options);
}
