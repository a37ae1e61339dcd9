import type { JobFailedEvent } from '../events/job-failed.event.js';
import type { HistoryEntry } from './run/history.js';

// What a store must do to have its jobs run. The other half, storing and finding them, is what `BaseScheduler` leaves
// abstract. A store decides nothing: its worker claims a job, hands it to `run/`, and carries out the `RunEnd`.

/** What a job carries from the code that enqueued it, each as JSON. */
export interface JobOrigin {
  /** What `jobContext.capture` gave. */
  readonly context?: string | undefined;
  /** The tracer's headers. */
  readonly trace?: string | undefined;
}

export interface StoredStep {
  readonly name: string;
  /** JSON. */
  readonly result: string | undefined;
}

/** A job that a worker has taken from the store, and holds for one run. */
export interface ClaimedJob extends JobOrigin {
  readonly id: string;
  readonly type: string;
  /** A JSON array. */
  readonly args: string;
  /** Set when a newer release stored the job in a format that this one cannot read. */
  readonly unknownFormat?: number | undefined;
  /** This run's number, from 1. */
  readonly attempt: number;
  /** In milliseconds since 1970. */
  readonly enqueuedAt: number;
  /** How often, in all its life, the store took the job back from a worker that had stopped renewing its lease. */
  readonly interruptions: number;

  /** Oldest first. It survives a requeue. */
  readHistory(): Promise<HistoryEntry[]>;
  /** Adds to the history. Throws `LEASE_LOST`, and adds nothing, if the job is no longer this worker's. */
  record(entry: HistoryEntry): Promise<void>;
  /** Adds to the history what the job's next run must know. It needs no lease, and waits for a store that is down. */
  leaveWord(entry: HistoryEntry): Promise<void>;
  /** Oldest first. They survive a requeue. */
  readSteps(): Promise<StoredStep[]>;
  /** Like `leaveWord`, it needs no lease and waits for the store. */
  saveStep(step: StoredStep): Promise<void>;
}

export interface FailedEnd {
  readonly action: 'fail';
  /** It is published once the store has taken the failure, which it takes from one worker. */
  readonly event: JobFailedEvent;
  readonly uncertain: boolean;
  /** Set when the method ran. */
  readonly inRunContext?: InContext;
}

/** Calls a function in the trace and the context that a run had. */
export type InContext = <T>(work: () => T) => T;

/** What the store does with a job once its run is over. */
export type RunEnd =
  /** `result` is JSON. */
  | { readonly action: 'complete'; readonly result: string | undefined }
  /** Spends the attempt. When the wait is over, the job goes behind those that are already waiting. */
  | { readonly action: 'retry'; readonly waitMs: number; readonly error: unknown }
  /** The same, but spends no attempt. */
  | { readonly action: 'put-back'; readonly waitMs: number }
  | FailedEnd
  /** Stores nothing. The job counts as interrupted when its lease has run out. */
  | { readonly action: 'abandon' };

/** What else `run/` asks of a store's worker. None of it may throw. */
export interface WorkerControls {
  /** Claims no more jobs, but for one that is already on its way. */
  pause(): void;
  resume(): void;
  /** Gives a job that still waits after this run a new wait, from now. Any other job with its id is left as it is. */
  reschedule(run: Pick<ClaimedJob, 'id' | 'attempt'>, waitMs: number): Promise<void>;
}
