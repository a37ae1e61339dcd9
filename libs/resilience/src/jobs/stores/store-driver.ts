// All that differs between PostgreSQL, Redis and the embedded store. Ids, queues and states are named as they are stored.
import { propertyOf } from '../../core/failure/causes.js';
import { checkConnectionOptions, type StoreAddress } from '../../stores/store-url.js';
import type { JobKey, JobRow, LeasedRow, NewRow, WholeRow } from '../bullmq/stored-format.js';
import type { Position } from '../job-search.js';
import type { JobChange } from '../job-store.js';

export interface StoreDriver {
  readonly jobs: JobRows;
  readonly queues: Queues;
  readonly search: JobSearch;
  readonly metadata: Metadata;
  /** Reaches and prepares the store. After a failure it is called again. */
  connect(): Promise<unknown>;
  /** Writes something, since a store may answer and yet store nothing. Resolves with the time on the store's clock. */
  probe(): Promise<number>;
  /**
   * Calls `wake` when the queue may have a job, until the signal aborts or the connection fails.
   * That calls `ifBusy` when the worker next has no room, and resolves once it waits for jobs again.
   */
  listen(queue: string, wake: (ifBusy?: () => void) => Promise<void>, signal: AbortSignal): Promise<void>;
  /** The real cause, where the client's own error says only that it is not connected. */
  explain?(error: unknown): unknown;
  close?(): void;
}

export interface DriverOptions extends StoreAddress {
  /** The default lane's queue. */
  readonly queueName: string;
  readonly schema: string;
  /** Whether the app may create and upgrade the schema. */
  readonly migrate: boolean;
  readonly leaseMs: number;
  /** For an error that has no caller. */
  readonly report: (error: unknown) => void;
}

/** The steps that BullMQ cannot take atomically, each as one statement or script of ours. */
export interface JobRows {
  /** Gives the ids that it added. An id that any lane has is left out. */
  insertIfAbsent(rows: NewRow[]): Promise<string[]>;
  /** From whichever lane has it. */
  read(id: string): Promise<WholeRow | undefined>;
  readLog(key: JobKey): Promise<string[]>;
  /** On the condition that the job still has this value. */
  changeIf(key: JobKey, field: 'token' | 'addedAt' | 'revision', value: unknown, change: JobChange): Promise<boolean>;
  replaceIfUnchanged(key: JobKey, revision: string, row: NewRow, logRow: string): Promise<boolean>;
}

/** What BullMQ's own functions and scripts do for a worker. */
export interface Queues {
  /** Stores those of the successes that it can at once, and leases up to `count` jobs, in one round trip. */
  completeAndClaim(queue: string, successes: Success[], count: number): Promise<Claim>;
  /** False, and no change, if the job is no longer this worker's. */
  endIfLeased(job: LeasedRow, end: LeaseEnd): Promise<boolean>;
  /** Gives the tokens of the leases that still held. */
  renewLeases(jobs: LeasedRow[]): Promise<string[]>;
  /** Puts back the jobs whose leases have run out. */
  reclaim(queue: string): Promise<void>;
  setPaused(queue: string, isPaused: boolean): Promise<unknown>;
  /** Gives how many it removed. */
  removeSucceeded(queue: string, endedBefore: number, limit: number): Promise<number>;
  /** Forgets, of what `insertIfAbsent` leaves behind, what is older than the last call. */
  tidy?(): Promise<void>;
}

export interface Success {
  readonly job: LeasedRow;
  readonly result: string | undefined;
}

export interface Claim {
  /** By their tokens. */
  readonly completed: string[];
  readonly claimed: LeasedRow[];
  /** When a delay or a rate limit is next over. A claim that brings successes need not tell. */
  readonly dueAt?: number | undefined;
}

/** A delay spends the attempt if it has a failure. */
export type LeaseEnd =
  | { readonly state: 'completed'; readonly result: string | undefined }
  | { readonly state: 'failed'; readonly failure: Failure }
  | { readonly state: 'delayed'; readonly waitMs: number; readonly failure?: Failure };

export interface Failure {
  readonly failedReason: string;
  /** A JSON array. */
  readonly stacktrace: string;
}

/** Reads over many jobs. */
export interface JobSearch {
  /** Gives at least the newest `limit` that match, in any order. Each step takes the store only a moment. */
  scan(query: RowQuery): AsyncGenerator<{ rows: JobRow[]; hasMore: boolean }>;
  readBacklog(queue: string): Promise<Backlog>;
  /** Of any service in the store. */
  queuesWithoutWorker(forMs: number): Promise<string[]>;
}

export interface RowQuery {
  readonly queues: string[];
  readonly states: string[];
  readonly type: string | undefined;
  /** In lower case, and of characters that no store escapes. */
  readonly text: string;
  readonly onlyUncertain: boolean;
  readonly before: Position;
  readonly limit: number;
  /** Every job of these queues, states and type will do. */
  readonly isExact: boolean;
  /** Of the times of enqueueing. It rises as jobs are found. */
  oldestWanted(): number;
}

export interface Backlog {
  readonly counts: Record<string, number>;
  /** They count as failed too. */
  uncertain: number;
  /** Of the waiting and delayed jobs. On Redis, only of those that are next. */
  readonly pendingByType: Map<string, number>;
  /** When the job that has waited longest fell due. It may lie ahead, and is `Infinity` if none waits. */
  earliestDueAt: number;
}

/**
 * - `lanes`: the lanes that each type of job has been put in
 * - `schedules` and `successes`: how far each schedule has come
 * - `workers`: the types that running workers have
 * - `pauses`: who paused each lane
 * - `aborts`: the jobs whose workers should look for an abort in their journals
 * - a queue: BullMQ's own settings of it
 */
export type Topic = 'lanes' | 'schedules' | 'successes' | 'workers' | 'pauses' | 'aborts' | { readonly queue: string };

/** Short texts that a service's replicas share, by topic and key. */
export interface Metadata {
  read(topic: Topic): Promise<Map<string, string>>;
  /** Resolves with the text that the key has now: this one, or an earlier one. */
  add(topic: Topic, key: string, text: string): Promise<string>;
  set(topic: Topic, key: string, text: string): Promise<unknown>;
  /** False, and no change, if the key no longer has the text that was read. */
  replace(topic: Topic, key: string, read: string, text: string): Promise<boolean>;
  remove(topic: Topic, key: string): Promise<unknown>;
}

/** What each kind of store needs installed. */
export const PACKAGES = {
  postgres: ['bullmq', 'pg'],
  redis: ['bullmq', 'ioredis'],
  embedded: ['bullmq', '@electric-sql/pglite'],
} as const;

/** Refuses a `forRoot({ jobConnection })` that a driver would misread. */
export function checkJobConnection(options: unknown): void {
  checkConnectionOptions('jobConnection', 'jobs.url', options);
  if (Number(propertyOf(options, 'max') ?? Infinity) < 2) {
    throw new RangeError('jobConnection.max must be at least 2, since one connection only listens for new jobs.');
  }
}
