import type { TokenGrant, TokenRequest } from '../core/engine/shared-tokens.js';

/** A replica that has been silent for this long no longer has a share set aside. */
export const FORGET_AFTER_MS = 30_000;

/** The store's time, and when it last heard from each replica. */
export interface Heartbeats {
  readonly now: number;
  readonly heardAt: ReadonlyMap<string, number>;
}

/** One connection to Redis or PostgreSQL. Every id is hexadecimal. Once anything has failed, it is closed. */
export interface LimitStore {
  connect(): Promise<void>;
  /** Takes tokens in one atomic step, on the store's clock. */
  reserve(quotaId: string, request: TokenRequest): Promise<TokenGrant>;
  heartbeat(groupId: string, replicaId: string): Promise<Heartbeats>;
  leave(groupId: string, replicaId: string): Promise<void>;
  /** Waits for nothing, since the store may be silent. */
  close(): void;
}

export interface LimitStoreOptions {
  readonly url: string;
  /** The app's own options for pg or ioredis. */
  readonly connection: object | undefined;
}
