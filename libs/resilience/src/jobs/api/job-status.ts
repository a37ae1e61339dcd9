/** A run that did not succeed. */
export interface JobAttempt {
  /** From 1, and from 1 again after a requeue. */
  readonly attempt: number;
  readonly at: Date;
  /**
   * `postponed` and `interrupted` (its worker died) spend no attempt. `failed` and `uncertain` ended the job;
   * `uncertain` says that it may have had an effect that must not happen twice.
   */
  readonly outcome: 'retried' | 'failed' | 'postponed' | 'interrupted' | 'uncertain';
  readonly error: string;
}

export interface JobStatus<Result = unknown> {
  readonly id: string;
  readonly type: string;
  readonly name: string;
  readonly args: unknown[];
  readonly state: 'waiting' | 'delayed' | 'running' | 'succeeded' | 'failed';
  /** The attempts that have ended since it was enqueued or last requeued. */
  readonly attempts: number;
  /** Oldest first. It survives a requeue. */
  readonly history: JobAttempt[];
  /** What the method returned, if that was JSON. */
  readonly result?: Result;
}
