import type { ErrorMatcher } from '../core/failure/error-filter.js';
import type { Duration } from '../core/index.js';
import { JOB_METHODS, jobMethodsOf } from '../nest/job-tokens.js';

/** Any number or duration may be a `${key:default}` placeholder. */
export interface JobOptions {
  /** What the dashboard shows; `%0` is the first argument. Default: the type. */
  name?: string;
  /** The stored identifier. Set it to keep stored jobs through a rename. Default: `Class.method`. */
  type?: string;
  /** Default: 10, which makes eleven attempts in all. */
  retries?: number | string;
  /** The first wait. Default: 3 s. */
  delay?: Duration;
  /** Each wait is this many times the last. Default: 3. */
  multiplier?: number | string;
  /** The longest wait. Default: 1 h. */
  maxDelay?: Duration;
  /** Spreads the waits, by a duration or a share. Default: `'20%'`. */
  jitter?: Duration;
  /** Only these are retried. Default: all but permanent errors. */
  includes?: readonly ErrorMatcher[];
  /** These fail the job at once. */
  excludes?: readonly ErrorMatcher[];
}

/** Lets `JobScheduler` enqueue the method. Called directly, it stays an ordinary method. */
export function Job(options: JobOptions = {}) {
  return <Method extends (...args: never[]) => PromiseLike<unknown>>(
    prototype: object,
    key: string,
    _descriptor: TypedPropertyDescriptor<Method>,
  ): void => {
    if (typeof prototype === 'function') {
      throw new TypeError(`@Job on ${prototype.name}.${key}: a job is a method of a provider, not a static one.`);
    }
    // On the class rather than the function, so that no other decorator's wrapper can lose it.
    Reflect.defineMetadata(JOB_METHODS, new Map(jobMethodsOf(prototype)).set(key, options), prototype);
  };
}
