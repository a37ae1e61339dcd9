import type { Duration } from '../../core/index.js';
import type { JobStatus } from './job-status.js';

/** A transaction of the app's, such as a pg client after `BEGIN`. */
export interface JobTransaction {
  query(sql: string, params: unknown[]): PromiseLike<{ rows: unknown[] }>;
}

export interface EnqueueOptions {
  /** The same id is the same job: a second enqueue changes nothing. Default: a random UUID. */
  id?: string | number | undefined;
  /** Runs the job no sooner than this long from now. */
  delay?: Duration | undefined;
  /** Runs the job no sooner than this time. */
  at?: Date | undefined;
  /** Commits or rolls back the job with this transaction. Not on Redis. */
  transaction?: JobTransaction | undefined;
}

export interface JobHandle<Result = unknown> {
  readonly id: string;
  /** The job once it has succeeded or failed, or as it stands when the time is up. Undefined if it is gone. */
  wait(duration: Duration): Promise<JobStatus<Result> | undefined>;
}

type AsyncMethod = (...args: never[]) => PromiseLike<unknown>;
type Enqueue<Method> = Method extends (...args: infer Args) => PromiseLike<infer Result>
  ? (...args: Args) => Promise<JobHandle<Result>>
  : never;

/** The async methods of `T`, which enqueue instead of running. */
export type JobsOf<T> = { [Key in keyof T as T[Key] extends AsyncMethod ? Key : never]: Enqueue<T[Key]> };

/** Enqueues `@Job` methods, and looks after the stored jobs. */
export abstract class JobScheduler {
  /** `await jobs.of(Reminders).send(id)` resolves once the job is stored. */
  abstract of<T>(provider: abstract new (...args: never[]) => T, options?: EnqueueOptions): JobsOf<T>;
  abstract get(id: string | number): Promise<JobStatus | undefined>;
  /** Gives a failed job, even an uncertain one, all its retries again. False if there is no such failed job. */
  abstract requeue(id: string | number): Promise<boolean>;
  /** Requeues every failed job but the uncertain ones, and tells how many. */
  abstract requeueFailed(): Promise<number>;
  /** Removes a job that is waiting, delayed or failed. False if it is running, has succeeded or is not there. */
  abstract cancel(id: string | number): Promise<boolean>;
}
