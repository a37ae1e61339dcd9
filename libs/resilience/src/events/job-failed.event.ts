/** Published once when a job fails for good, in the process that ran its last attempt. */
export class JobFailedEvent {
  readonly type = 'job-failed';

  constructor(
    readonly id: string,
    /** The job's `type`: `Class.method` unless `@Job` sets it. */
    readonly jobType: string,
    readonly args: unknown[],
    /** What the last attempt threw. */
    readonly error: unknown,
    readonly attempts: number,
  ) {}
}
