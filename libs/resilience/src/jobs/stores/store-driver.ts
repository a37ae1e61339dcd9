import type { BackendFactory, RedisQueueBackend } from 'bullmq';
import type { JobRows } from '../bullmq/stored-format.js';

/** BullMQ's types default to Redis. We use only what its backends share. */
export type Backend = RedisQueueBackend;

/** What one queue holds. */
export interface Backlog {
  /** By BullMQ's names for the states. */
  readonly counts: Readonly<Record<string, number>>;
  /** The earliest time at which a waiting or delayed job is due. It may lie ahead. */
  readonly earliestDueAt: number | undefined;
}

/**
 * - `lanes`: the lanes that each type of job has been put in
 * - `claims`: the lane that an id is being added to right now
 * - `schedules` and `successes`: how far each schedule has come
 */
export type Topic = 'lanes' | 'claims' | 'schedules' | 'successes';

/** Short texts that a service's replicas share, by topic and key. */
export interface Notes {
  read(topic: Topic): Promise<Map<string, string>>;
  /** Resolves with the text that the key has now: this one, or an earlier one. */
  add(topic: Topic, key: string, text: string): Promise<string>;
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
  readonly notes: Notes;
  readonly jobs: JobRows;
  /** Reaches and prepares the store. After a failure it is called again. */
  connect(): Promise<void>;
  /** BullMQ's `connection` option, once the store has been reached. */
  connectionFor(queueName: string): object;
  /** Writes something, since a store may answer and yet store nothing. Resolves with the time on the store's clock. */
  probe(): Promise<number>;
  readBacklog(queueName: string): Promise<Backlog>;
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
