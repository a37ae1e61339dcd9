import type { Observable } from 'rxjs';
import type * as core from '../core/index.js';
import { decorate } from './decorate.js';

type Decorates<Result> = <Method extends (...args: never[]) => Result>(
  target: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void;

/** Goes on a method that returns a Promise or an Observable. Only as two overloads does it fit `applyDecorators`. */
type PolicyDecorator = Decorates<PromiseLike<unknown>> & Decorates<PromiseLike<unknown> | Observable<unknown>>;

type OrPlaceholder<T> = T extends number
  ? T | string
  : T extends { ratio?: number } | { max?: number }
    ? Relaxed<T>
    : T;
type Relaxed<T> = { [Key in keyof T]?: OrPlaceholder<T[Key]> };
type NumericKey<T> = {
  [Key in keyof T]-?: number extends T[Key] ? Key : Key extends 'budget' | 'adaptive' ? Key : never;
}[keyof T];

/** A policy's options. Any number or duration may be a `${key:default}` placeholder. */
type DecoratorOptions<T> = Omit<T, 'clock' | 'onEvent' | NumericKey<T>> &
  Relaxed<Pick<T, NumericKey<T>>> & {
    /** Says that the method returns an Observable, where `import type` or an alias hides that. */
    observable?: boolean;
  };

/** The options of a policy that can hold for each key. */
type KeyedDecoratorOptions<T> = DecoratorOptions<Omit<T, 'perKey'>> & {
  /** Makes the policy hold for each key by itself. It gets the method's arguments. */
  // oxlint-disable-next-line typescript/no-explicit-any -- a decorator's argument cannot see its method's type
  key?: (...args: any[]) => string | number;
};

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
