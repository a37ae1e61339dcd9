import type { ErrorMatcher } from '../core/failure/error-filter.js';
import type { Duration } from '../core/index.js';
import { JOB_METHODS } from './api/job-methods.js';

/** On a method: the options of each of its `@Recurring`. */
export const RECURRING = 'resilience:recurring';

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

/** Any option may be a `${key:default}` placeholder. */
export interface RecurringOptions {
  /** Five fields, or six with seconds first. Give this or `every`. */
  cron?: string;
  /** The time between ticks, which fall on its multiples since 1970. */
  every?: Duration;
  /** The IANA zone that `cron` is read in. Default: UTC. */
  timeZone?: string;
  /** Names the schedule in the store, the config and the metrics. Default: the job's type. */
  id?: string;
  /** What becomes of ticks that fell while no replica ran. Default: `run-once`, for the latest of them. */
  missed?: 'run-once' | 'skip' | 'run-all' | `\${${string}}`;
  /** Whether a tick runs while the job of the one before is unfinished. Default: `skip`. */
  overlap?: 'skip' | 'allow' | `\${${string}}`;
}

type DecoratorOf<Args extends unknown[]> = <M extends (...args: Args) => PromiseLike<unknown>>(
  target: object,
  key: string,
  method: TypedPropertyDescriptor<M>,
) => void;

/** Lets `JobScheduler` enqueue the method. Called directly, it stays an ordinary method. */
export function Job(options: JobOptions = {}): DecoratorOf<never[]> {
  return (prototype, key) => {
    // On the class rather than the function, so that no other decorator's wrapper can lose it.
    const methods = new Map(Reflect.getMetadata(JOB_METHODS, prototype));
    methods.set(key, options);
    Reflect.defineMetadata(JOB_METHODS, methods, prototype);
  };
}

/** Runs the method as a job once for each tick, across all replicas, with the tick's time as ISO text. */
export function Recurring(options: RecurringOptions): DecoratorOf<[tick: string]> {
  return (prototype, key, method) => {
    const others: unknown[] = Reflect.getOwnMetadata(RECURRING, prototype, key) ?? [];
    Reflect.defineMetadata(RECURRING, [options, ...others], prototype, key);

    const isJob = Reflect.getMetadata(JOB_METHODS, prototype)?.has(key);
    if (!isJob) Job()(prototype, key, method);
  };
}
