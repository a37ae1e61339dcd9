import type { EventEmitter } from 'node:events';

/** One driver's pool, as warmup needs it. */
export interface Pool {
  /** The driver's own object, which is the same however the pool was reached. */
  readonly source: object;
  readonly min: number;
  readonly max: number;
  /** It closes idle connections beyond this many at once. */
  readonly maxIdle: number;
  /** It closes a connection that was idle for this long, while it has more than `min`. Infinity if it never does. */
  readonly idleTimeout: number;
  /** Connections that the app is using or opening. */
  countBusy(): number;
  acquire(): PendingLease;
}

export interface PendingLease {
  readonly lease: Promise<Lease>;
  /** Gives up on a connection that is still opening. */
  cancel(): void;
}

/** A connection that is checked out. */
export interface Lease {
  readonly connection: Partial<EventEmitter>;
  query(sql: string): PromiseLike<unknown>;
  /** Gives the connection back to the pool. */
  release(): void;
  /** Closes the connection, and frees its place in the pool. */
  destroy(): void;
}
