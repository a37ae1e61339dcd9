import type { BackendFactory, RedisQueueBackend } from 'bullmq';
import { propertyOf } from '../../core/failure/causes.js';
import { checkConnectionOptions } from '../../stores/store-url.js';
import type { JobRow, JobRows } from '../bullmq/stored-format.js';
import type { Position } from '../job-search.js';

/** BullMQ's types default to Redis. We use only what its backends share. */
export type Backend = RedisQueueBackend;

/** What one queue holds. */
export interface Backlog {
  /** By BullMQ's names for the states. */
  readonly counts: Readonly<Record<string, number>>;
  readonly uncertain: number;
  /** Of the waiting and delayed jobs. On Redis, only of those that are next. */
  readonly pendingByType: ReadonlyMap<string, number>;
  /** The earliest time at which one of them is due. It may lie ahead, and is `Infinity` if there is none. */
  readonly earliestDueAt: number;
}

export interface RowQuery {
  readonly queues: string[];
  /** By BullMQ's names. */
  readonly states: string[];
  readonly type: string | undefined;
  /** In lower case, and of characters that no store escapes. */
  readonly text: string;
  readonly onlyUncertain: boolean;
  readonly before: Position | undefined;
  readonly limit: number;
  /** Every job of these queues, states and type will do. */
  readonly isExact: boolean;
  /** Of the times of enqueueing. It rises as jobs are found. */
  oldestWanted(): number;
}

export interface FoundRow extends Pick<JobRow, 'name' | 'data' | 'state' | 'attempts' | 'addedAt'> {
  readonly queue: string;
  readonly id: string;
  readonly order: number;
  readonly failedReason: string | null;
}

/** Reads over many jobs. */
export interface JobSearch {
  /** Gives at least the newest `limit` that match, in any order. Each step takes the store only a moment. */
  scan(query: RowQuery): AsyncGenerator<FoundRow[]>;
  readBacklog(queueName: string): Promise<Backlog>;
  /** Of any service in the store. */
  queuesWithoutWorker(forMs: number): Promise<string[]>;
}

/**
 * - `lanes`: the lanes that each type of job has been put in
 * - `claims`: the lane that an id is being added to right now
 * - `schedules` and `successes`: how far each schedule has come
 * - `workers`: the types that running workers have
 * - `pauses`: who paused each lane
 * - `aborts`: the jobs whose workers should look for an abort in their journals
 */
export type Topic = 'lanes' | 'claims' | 'schedules' | 'successes' | 'workers' | 'pauses' | 'aborts';

/** Short texts that a service's replicas share, by topic and key. */
export interface Metadata {
  read(topic: Topic): Promise<Map<string, string>>;
  /** Resolves with the text that the key has now: this one, or an earlier one. */
  add(topic: Topic, key: string, text: string): Promise<string>;
  set(topic: Topic, key: string, text: string): Promise<void>;
  /** False, and no change, if the key no longer has the text that was read. */
  replace(topic: Topic, key: string, read: string, text: string): Promise<boolean>;
  remove(topic: Topic, key: string): Promise<void>;
  /** Which of these queues has a job with this stored id. */
  queueHolding(id: string, queueNames: readonly string[]): Promise<string | undefined>;
}

/** All that differs between PostgreSQL, Redis and the embedded store, for one service. Each lane is a BullMQ queue. */
export interface StoreDriver {
  /** Where the tables are. Redis has none, and so cannot join a transaction. */
  readonly schema: string | undefined;
  readonly createBackend: BackendFactory<Backend>;
  readonly metadata: Metadata;
  readonly jobs: JobRows;
  readonly search: JobSearch;
  /** Reaches and prepares the store. After a failure it is called again. */
  connect(): Promise<void>;
  /** BullMQ's `connection` option, once the store has been reached. */
  connectionFor(queueName: string): object;
  /** Writes something, since a store may answer and yet store nothing. Resolves with the time on the store's clock. */
  probe(): Promise<number>;
  /** The real cause, where the client's own error says only that it is not connected. */
  explain?(error: unknown): unknown;
  close(): Promise<void>;
}

export interface DriverOptions {
  readonly url: string;
  /** The name of the default lane's queue, as it is stored. */
  readonly queueName: string;
  readonly schema: string;
  /** Whether the app may create and upgrade the schema. */
  readonly migrate: boolean;
  /** The app's own options for pg or ioredis. */
  readonly connection?: object | undefined;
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
