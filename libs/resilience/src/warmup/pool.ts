import type { EventEmitter } from 'node:events';

/** One driver's pool, as warmup needs it. */
export interface Pool {
  /** The driver's own object, which is the same however the pool was reached. */
  readonly source: object;
  readonly min: number;
  readonly max: number;
  /** How many idle connections it keeps for good, and the option that says so. */
  readonly keeps: { readonly count: number; readonly option: string };
  /** Connections that the app is using or opening. */
  busy(): number;
  /** Gives up on a connection that is still opening when `signal` aborts. */
  acquire(signal: AbortSignal): Promise<Lease>;
}

/** A connection that is checked out. It ends with `release` or with `destroy`. */
export interface Lease {
  readonly connection: Partial<Pick<EventEmitter, 'on' | 'off'>>;
  query(sql: string): PromiseLike<unknown>;
  release(): void;
  destroy(): void;
}

/** Calls `cancel` if `signal` aborts before `pending` has settled. */
export function cancelOnAbort<T>(pending: Promise<T>, signal: AbortSignal, cancel: () => void): Promise<T> {
  signal.addEventListener('abort', cancel);
  return pending.finally(() => signal.removeEventListener('abort', cancel));
}
