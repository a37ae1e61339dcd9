/** A run that did not succeed, or an action that names its actor. */
export interface JobAttempt {
  /** From 1, and from 1 again after a requeue. */
  readonly attempt: number;
  readonly at: Date;
  /**
   * `postponed` and `interrupted` (its worker died) spend no attempt. `failed` and `uncertain` ended the job;
   * `uncertain` says that it may have had an effect that must not happen twice.
   */
  readonly outcome: RunOutcome | ActionOutcome;
  /** Empty for an action. */
  readonly error: string;
  /** Who took the action. */
  readonly by?: string;
}

export type RunOutcome = 'retried' | 'failed' | 'postponed' | 'interrupted' | 'uncertain';
/** `promoted`: made to run before its time. */
export type ActionOutcome = 'requeued' | 'resolved' | 'aborted' | 'promoted' | 'replaced';

/** An effect that keeps its job from running again. */
export interface UnsettledEffect {
  /** The call, the request or the step. For all that an `idempotent: false` job does unseen, the job's type. */
  readonly name: string;
  /** The step around it, if there is one. */
  readonly step?: string;
  /** `done`: it did happen, but no step has its result. */
  readonly state: 'uncertain' | 'done';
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
  /** Of a failed job: another run could repeat an effect, so a person must settle it with `resolve` or `requeue`. */
  readonly uncertain?: boolean;
  /** Of a failed job: what that person must ask about. */
  readonly unsettled?: UnsettledEffect[];
  /** Of a failed job: a number that grows whenever it runs. Pass it to `resolve` or `requeue`. */
  readonly run?: number;
}

/** A job in a list. `get` has its history and its result. */
export interface JobSummary extends Pick<
  JobStatus,
  'id' | 'type' | 'name' | 'args' | 'state' | 'attempts' | 'uncertain'
> {
  readonly lane: string;
  readonly enqueuedAt: Date;
  /** Of a failed job. */
  readonly error?: string | undefined;
  /** Of a failed job: someone stopped it. */
  readonly aborted?: boolean;
}
