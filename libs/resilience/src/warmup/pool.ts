import type { EventEmitter } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';

/** One driver's pool, as warmup needs it. */
export interface Pool {
  /** The driver's own object, which is the same however the pool was reached. */
  readonly source: object;
  readonly min: number;
  readonly max: number;
  /** It closes idle connections beyond this many at once. */
  readonly maxIdle?: number;
  /** It closes a connection that was idle for this long, while it has more than `min`. Infinity if it never does. */
  readonly idleTimeout: number;
  /** Connections that the app is using or opening. */
  countBusy(): number;
  /** `cancel` gives up on a connection that is still opening. */
  acquire(): { lease: Promise<Lease>; cancel: () => void };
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

/**
 * Holds `wanted` connections at once, so that they are distinct, runs `sql` on each, and gives them all back.
 * When the signal aborts, it lets go of them at once.
 */
export async function fillPool(pool: Pool, wanted: number, sql: string, signal: AbortSignal): Promise<void> {
  const failures: unknown[] = [];
  const noteFailure = (error: unknown): void => void failures.push(error);
  const cancels = new Set<() => void>();
  const leases: Lease[] = [];
  /** Those whose query has failed or is still running, which the app must not get. */
  const unanswered = new Set<Lease>();

  async function acquire(): Promise<void> {
    const { lease: pending, cancel } = pool.acquire();
    cancels.add(cancel);
    const lease = await pending.finally(() => cancels.delete(cancel));
    if (signal.aborted) return lease.release();

    // pg ends the process over a lost connection that has no listener.
    lease.connection.on?.('error', noteFailure);
    leases.push(lease);
  }

  async function query(lease: Lease): Promise<void> {
    unanswered.add(lease);
    await lease.query(sql);
    unanswered.delete(lease);
  }

  function giveBack(): void {
    for (const cancel of cancels) cancel();
    for (const lease of leases.splice(0)) {
      if (unanswered.has(lease)) {
        // Our listener stays, for the error that closing it may raise.
        lease.destroy();
      } else {
        lease.connection.off?.('error', noteFailure);
        lease.release();
      }
    }
  }

  signal.addEventListener('abort', giveBack);
  // What the app holds is open already, and waiting for it could be waiting for ever.
  const count = Math.max(Math.min(wanted, pool.max - pool.countBusy()), 1);
  const acquisitions: Promise<void>[] = [];
  while (acquisitions.length < count && !signal.aborted) {
    acquisitions.push(acquire().catch(noteFailure));
    // Lets the pool hand over an idle connection first, so that a driver knows which ones it opens.
    await nextTurn();
  }
  await Promise.all(acquisitions);
  if (failures.length === 0) await Promise.all(leases.map((lease) => query(lease).catch(noteFailure)));
  giveBack();
  if (failures.length > 0) throw failures[0];
}
