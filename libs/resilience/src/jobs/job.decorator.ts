import type { ErrorMatcher } from '../core/failure/error-filter.js';
import type { Duration } from '../core/index.js';
import { JOB_METHODS } from './api/job-methods.js';

/** Any number, duration or flag may be a `${key:default}` placeholder. */
export interface JobOptions {
  /** What the dashboard shows; `%0` is the first argument. Default: the type. */
  name?: string;
  /** The stored identifier. Set it to keep stored jobs through a rename. Default: `Class.method`. */
  type?: string;
  /** A lane with workers of its own, so that slow jobs hold up no others. Default: the lane `default`. */
  queue?: string;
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
  /**
   * False: the method has effects that are not marked, so once it has begun it is not run again without a person.
   * True: the method checks first, so it is repeated even after an `idempotent: false` call or step of its own.
   * Default: neither. It is repeated, but never such a call or step.
   */
  idempotent?: boolean | string;
}

type AsyncMethod = (...args: never[]) => PromiseLike<unknown>;
type JobDecorator = <M extends AsyncMethod>(target: object, key: string, method: TypedPropertyDescriptor<M>) => void;

/** Lets `JobScheduler` enqueue the method. Called directly, it stays an ordinary method. */
export function Job(options: JobOptions = {}): JobDecorator {
  return (prototype, key) => {
    // On the class rather than the function, so that no other decorator's wrapper can lose it.
    const methods = new Map(Reflect.getMetadata(JOB_METHODS, prototype));
    methods.set(key, options);
    Reflect.defineMetadata(JOB_METHODS, methods, prototype);
  };
}
