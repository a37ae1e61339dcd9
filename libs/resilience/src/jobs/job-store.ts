import type { JobState, JobStatus, JobTransaction } from '../nest/job-tokens.js';

/** @internal */
export interface NewJob {
  readonly id: string;
  readonly type: string;
  readonly name: string;
  /** A JSON array. */
  readonly args: string;
  readonly delayMs: number;
  /** The app chose the id, so a job may have it already. */
  readonly mayExist: boolean;
}

/** @internal Where a scheduler keeps its jobs. */
export interface JobStore {
  /** Resolves with the type of the job that now has this id. */
  add(job: NewJob, transaction: JobTransaction | undefined): Promise<string | undefined>;
  get(id: string): Promise<JobStatus | undefined>;
  requeue(id: string): Promise<boolean>;
  requeueFailed(): Promise<number>;
  cancel(id: string): Promise<boolean>;
}

/** @internal A job that succeeded stays, so that its id cannot run again. */
export function isCancellable(state: JobState | undefined): boolean {
  return state === 'waiting' || state === 'delayed' || state === 'failed';
}

/** The store could not be reached, or did not answer. An enqueue may still have happened: repeat it with its `id`. */
export class JobStoreUnavailableError extends Error {
  static {
    this.prototype.name = 'JobStoreUnavailableError';
  }
}
