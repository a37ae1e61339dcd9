// All that a store must do. Each operation is one atomic step, and its name says its condition. A store decides nothing.
import type { JobTransaction } from './api/job-scheduler.js';
import type { JobQuery, ListedJob } from './job-search.js';
import type { JournalEntry } from './journal.js';

export interface JobStore {
  /** Resolves with the type of the job that had this id already, if one did. */
  addIfAbsent(job: NewJob, transaction?: JobTransaction): Promise<string | undefined>;
  read(id: string, transaction?: JobTransaction): Promise<StoredJob | undefined>;
  /**
   * False, and no change, if anything has happened to the job since it was read. A running job keeps its state.
   * If an abort is appended, the worker that holds the job hears of it through the lease.
   */
  changeIfUnchanged(job: StoredJob, change: JobChange): Promise<boolean>;
  /** On the same condition. Nothing of the old job stays but its lane, and the journal begins with the entry. */
  replaceIfUnchanged(old: StoredJob, job: NewJob, entry: JournalEntry, transaction?: JobTransaction): Promise<boolean>;
  /** Newest first. It need not be of one moment. */
  list(query: JobQuery): Promise<ListedJob[]>;

  /** Until `stopping` aborts, leases each due job to one worker, and stores the end of its run if the lease still holds. */
  startClaiming(worker: Claimant, stopping: AbortSignal): void;
  /** A job that is already on its way may still arrive. */
  pauseClaiming(): void;
  resumeClaiming(): void;
}

/** A job that a worker holds for one run. */
export interface ClaimedJob extends JobContents {
  /** This run's number, from 1. */
  readonly attempt: number;
  readonly enqueuedAt: number;
  /** How often, in all its life, the store took it back from a worker that had stopped renewing its lease. */
  readonly interruptions: number;
  /** Set when a newer release stored it in a format that this one cannot read. */
  readonly unknownFormat?: number | undefined;
  readonly lease: Lease;

  readJournal(): Promise<JournalEntry[]>;
  /** False, and no change, if the job is no longer this worker's. */
  appendIfLeased(entries: readonly JournalEntry[]): Promise<boolean>;
  /** For what has happened, whoever holds the job now. It waits for a store that is down. */
  appendIfPresent(entries: readonly JournalEntry[]): Promise<void>;
}

export const LEASE_LOST = new DOMException("The job's lease is lost, so another may run it.", 'LeaseLostError');

/** A worker's hold on one job. It stops the run through a callback, which spares every job an `AbortController`. */
export class Lease {
  /** Why it ended early: `LEASE_LOST`, or the reason of a shutdown. */
  endedBy: unknown;
  /** The store calls this when the job's journal may have got an abort. */
  onAbortNoted: (() => void) | undefined;
  private expiry: NodeJS.Timeout | undefined;
  private renewedAt = Infinity;
  private stopRun: ((reason: unknown) => void) | undefined;

  constructor(readonly durationMs: number) {}

  /** Also when its time is up, though a blocked event loop has not let the timer say so yet. */
  get mayBeLost(): boolean {
    return this.endedBy === LEASE_LOST || performance.now() - this.renewedAt > this.durationMs;
  }

  /** From the first call on, it is lost unless it is renewed in time, even if no store is there to say so. */
  renewed(): void {
    this.renewedAt = performance.now();
    this.expiry = this.expiry?.refresh() ?? setTimeout(() => this.end(LEASE_LOST), this.durationMs);
  }

  throwIfLost(): void {
    if (this.endedBy === LEASE_LOST) throw LEASE_LOST;
  }

  onEnd(stopRun: (reason: unknown) => void): void {
    this.stopRun = stopRun;
    if (this.endedBy) stopRun(this.endedBy);
  }

  end(reason: unknown): void {
    if (this.endedBy) return;
    this.endedBy = reason;
    this.stopRun?.(reason);
  }

  release(): void {
    clearTimeout(this.expiry);
    this.onAbortNoted = undefined;
  }
}

/** What a job carries from the code that enqueued it, each as JSON. */
export interface JobOrigin {
  /** What `jobContext.capture` gave. */
  readonly context?: string | undefined;
  /** The tracer's headers. */
  readonly trace?: string | undefined;
}

interface JobContents extends JobOrigin {
  readonly id: string;
  readonly type: string;
  /** A JSON array. */
  readonly args: string;
  /** Its journal must be read before it runs. The store sets this with the first effect, abort or late success. */
  readonly needsReview: boolean;
}

export interface NewJob extends JobContents {
  readonly name: string;
  readonly lane: string;
  /** In milliseconds. */
  readonly delay: number;
  /** The app chose the id, so a job may have it already. */
  readonly mayExist: boolean;
}

/** A job as it stood at one moment. Times are in milliseconds since 1970. */
export interface StoredJob extends ListedJob {
  /** While it is delayed. */
  readonly dueAt?: number | undefined;
  /** Of the last attempt that threw. */
  readonly stack?: string | undefined;
  readonly endedAt?: number | undefined;
  /** JSON. */
  readonly result?: string | undefined;
  /** Without the results that its entries hold. */
  readonly journal: readonly JournalEntry[];
  /** Set when a newer release stored it. `args` and `journal` are then empty. */
  readonly unknownFormat?: number | undefined;
  /** Differs after any change. */
  readonly revision: string;
}

export type JobChange = { readonly append?: readonly JournalEntry[] } & (
  | { readonly to?: undefined }
  | { readonly to: 'waiting'; readonly attempts: number }
  | { readonly to: 'delayed'; readonly waitMs: number }
  | { readonly to: 'succeeded'; readonly result: string | undefined }
  | { readonly to: 'removed' }
);

/** What a store does with a job once its run is over. */
export type RunEnd =
  /** `result` is JSON. */
  | { readonly action: 'complete'; readonly result: string | undefined }
  /** Spends the attempt. When the wait is over, the job goes behind those that are already waiting. */
  | { readonly action: 'retry'; readonly waitMs: number; readonly error: unknown }
  /** The same, but spends no attempt. */
  | { readonly action: 'postpone'; readonly waitMs: number }
  | FailedEnd
  /** Stores nothing. The job counts as interrupted when its lease has run out. */
  | { readonly action: 'abandon' };

export interface FailedEnd {
  readonly action: 'fail';
  readonly error: unknown;
  readonly uncertain: boolean;
  /** Calls a function in the trace and the context that the method had, if it ran. */
  readonly inRunContext: <T>(work: () => T) => T;
}

/** What a store asks of the worker that claims its jobs. */
export interface Claimant {
  /** The jobs that it can run. More may come, with a module that loads late. */
  readonly jobs: readonly Pick<NewJob, 'type' | 'lane'>[];
  /** Rejects only when the store does. */
  run(job: ClaimedJob): Promise<RunEnd>;
  /** A store takes a failure from one worker only. */
  failureStored(job: ClaimedJob, end: FailedEnd): Promise<void>;
  /** The lease was gone when the result came. */
  resultRefused(job: ClaimedJob, result: string | undefined): Promise<void>;
}
