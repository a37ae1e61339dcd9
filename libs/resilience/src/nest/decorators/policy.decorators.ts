import type { Observable } from 'rxjs';
import type * as core from '../../core/index.js';
import { decorate } from './decorate.js';

type Decorates<Result> = <Method extends (...args: never[]) => Result>(
  target: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void;

/** Goes on a method that returns a Promise or an Observable. Only as two overloads does it fit `applyDecorators`. */
export type PolicyDecorator = Decorates<PromiseLike<unknown>> & Decorates<PromiseLike<unknown> | Observable<unknown>>;

type OrPlaceholder<T> = T extends number ? T | string : T extends { ratio?: number } ? Relaxed<T> : T;
type Relaxed<T> = { [Key in keyof T]?: OrPlaceholder<T[Key]> };

/** A policy's options. Any number or duration may be a `${key:default}` placeholder. */
export type DecoratorOptions<T> = Omit<T, 'clock' | 'onEvent' | NumericKey<T>> &
  Relaxed<Pick<T, NumericKey<T>>> & {
    /** Says that the method returns an Observable, where `import type` or an alias hides that. */
    observable?: boolean;
  };

type NumericKey<T> = { [Key in keyof T]-?: number extends T[Key] ? Key : Key extends 'budget' ? Key : never }[keyof T];

/** Calls the method again after a failure. Takes options, or the name of a `retry.instances` entry. */
export function Retryable(options?: DecoratorOptions<core.RetryOptions> | string): PolicyDecorator {
  return decorate('retry', named(options));
}

/** Paces calls to the method. Takes options, or the name of a `rate-limit.instances` entry. */
export function RateLimit(options?: DecoratorOptions<core.RateLimitOptions> | string): PolicyDecorator {
  return decorate('rateLimit', named(options));
}

/** Bounds how many calls run at once. Takes the limit, options, or a name; one name is one limit. */
export function ConcurrencyLimit(
  options?: DecoratorOptions<core.ConcurrencyLimitOptions> | number | string,
): PolicyDecorator {
  return decorate('concurrencyLimit', isAmount(options) ? { limit: options } : named(options));
}

/** Stops calling a failing dependency for a while. Takes options or a name; one name is one breaker. */
export function CircuitBreaker(options?: DecoratorOptions<core.CircuitBreakerOptions> | string): PolicyDecorator {
  return decorate('circuitBreaker', named(options));
}

/** Bounds each attempt. Takes the duration, options, or the name of a `time-limit.instances` entry. */
export function TimeLimit(options?: DecoratorOptions<core.TimeLimitOptions> | core.Duration): PolicyDecorator {
  return decorate('timeLimit', isAmount(options) ? { duration: options } : named(options));
}

function named(options: object | string | number | undefined): object {
  return typeof options === 'object' ? options : { name: options };
}

/** Text that begins like an amount is one, so that `'3 seconds'` is refused rather than taken for a name. */
function isAmount(value: unknown): boolean {
  return typeof value === 'number' || (typeof value === 'string' && /^\s*(-?[\d.]|\$\{|PT?\d)/i.test(value));
}
