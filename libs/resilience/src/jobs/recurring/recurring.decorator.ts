import type { Duration } from '../../core/index.js';
import { JOB_METHODS } from '../api/job-methods.js';
import { Job } from '../job.decorator.js';

/** On a method: the options of each of its `@Recurring`. */
export const RECURRING = 'resilience:recurring';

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

type TickMethod = (tick: string) => PromiseLike<unknown>;
type RecurringDecorator = <M extends TickMethod>(
  target: object,
  key: string,
  method: TypedPropertyDescriptor<M>,
) => void;

/** Runs the method as a job once for each tick, across all replicas, with the tick's time as ISO text. */
export function Recurring(options: RecurringOptions): RecurringDecorator {
  return (prototype, key, method) => {
    const others: unknown[] = Reflect.getOwnMetadata(RECURRING, prototype, key) ?? [];
    Reflect.defineMetadata(RECURRING, [options, ...others], prototype, key);

    const isJob = Reflect.getMetadata(JOB_METHODS, prototype)?.has(key);
    if (!isJob) Job()(prototype, key, method);
  };
}
