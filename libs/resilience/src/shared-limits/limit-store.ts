import type { TokenGrant, TokenRequest } from '../core/engine/shared-tokens.js';

/** A replica that has been silent for this long no longer has a share set aside. */
export const FORGET_AFTER_MS = 30_000;

/** One connection to Redis or PostgreSQL. Every id is hexadecimal. Once anything has failed, it is closed. */
export interface LimitStore {
  /** How many requests the connection takes at a time. */
  readonly concurrency: number;
  connect(): Promise<void>;
  /** Takes tokens in one atomic step, on the store's clock. */
  reserve(quotaId: string, request: TokenRequest): Promise<TokenGrant>;
  /** Gives when the store last heard from each replica. For this one, that is now. */
  heartbeat(groupId: string, replicaId: string): Promise<Map<string, number>>;
  leave(groupId: string, replicaId: string): Promise<unknown>;
  /** Waits for nothing, since the store may be silent. */
  close(): void;
}
