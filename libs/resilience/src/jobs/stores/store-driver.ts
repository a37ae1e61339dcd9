import type { BackendFactory, RedisQueueBackend } from 'bullmq';

/** BullMQ's types default to Redis. We use only what its backends share. */
export type Backend = RedisQueueBackend;

/** What one queue holds. */
export interface Backlog {
  /** By BullMQ's names for the states. */
  readonly counts: Readonly<Record<string, number>>;
  /** The earliest time at which a waiting or delayed job is due. It may lie ahead. */
  readonly earliestDueAt: number | undefined;
}

/** All that differs between PostgreSQL, Redis and the embedded store, for one queue. */
export interface StoreDriver {
  /** Where the tables are. Redis has none, and so cannot join a transaction. */
  readonly schema: string | undefined;
  readonly createBackend: BackendFactory<Backend>;
  /** Reaches and prepares the store, and gives BullMQ's `connection` option. After a failure it is called again. */
  connect(): Promise<object>;
  /** Writes something, since a store may answer and yet store nothing. Resolves with the time on the store's clock. */
  probe(): Promise<number>;
  readBacklog(): Promise<Backlog>;
  /** The real cause, where the client's own error says only that it is not connected. */
  explain?(error: unknown): unknown;
  close(): Promise<void>;
}

export interface DriverOptions {
  readonly url: string;
  /** The queue's name as it is stored. */
  readonly queueName: string;
  readonly schema: string;
  /** Whether the app may create and upgrade the schema. */
  readonly migrate: boolean;
  /** The app's own options for pg or ioredis. */
  readonly connection?: object | undefined;
}
