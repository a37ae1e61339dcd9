import type { BackendFactory, ConnectionOptions, RedisQueueBackend } from 'bullmq';

/** How a queue or a worker reaches one kind of store. BullMQ's types default to Redis, and we use what all share. */
export interface Backend {
  readonly factory?: BackendFactory<RedisQueueBackend, ConnectionOptions>;
  readonly takesTransactions: boolean;
  /** Reaches the store and readies its schema. After a failure it is called again. */
  connect(): Promise<ConnectionOptions>;
  workerConnection(): ConnectionOptions;
  close(): Promise<void>;
}

/** How long a store may stay silent before it counts as down. */
export const PATIENCE_MS = 5000;
