import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Lease, PendingLease, Pool } from './pool.js';

/** Holds `wanted` connections at once, so that they are distinct, runs `sql` on each, and gives them all back. */
export async function fillPool(pool: Pool, wanted: number, sql: string, signal: AbortSignal): Promise<void> {
  // What the app holds is open already, and waiting for it could be waiting for ever.
  const available = pool.max - pool.countBusy();
  const count = Math.max(Math.min(wanted, available), 1);

  const connections = new HeldConnections(pool, signal);
  await connections.acquire(count);
  if (connections.failures.length === 0) await connections.queryEach(sql);
  connections.giveBack();
  if (connections.failures.length > 0) throw connections.failures[0];
}

/** The connections of one round. They are given back at once when the signal aborts. */
class HeldConnections {
  readonly failures: unknown[] = [];
  private readonly opening = new Set<PendingLease>();
  private readonly leases: Lease[] = [];
  /** Those whose query has failed or is still running, which the app must not get. */
  private readonly unanswered = new Set<Lease>();
  private readonly noteFailure = (error: unknown): void => void this.failures.push(error);

  constructor(
    private readonly pool: Pool,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener('abort', () => this.giveBack());
  }

  async acquire(count: number): Promise<void> {
    const acquisitions: Promise<void>[] = [];
    while (acquisitions.length < count && !this.signal.aborted) {
      acquisitions.push(this.acquireOne().catch(this.noteFailure));
      // Lets the pool hand over an idle connection first, so that a driver knows which ones it opens.
      await nextTurn();
    }
    await Promise.all(acquisitions);
  }

  async queryEach(sql: string): Promise<void> {
    await Promise.all(this.leases.map((lease) => this.query(lease, sql).catch(this.noteFailure)));
  }

  giveBack(): void {
    for (const pending of this.opening) pending.cancel();
    for (const lease of this.leases.splice(0)) {
      if (this.unanswered.has(lease)) {
        // Our listener stays, for the error that closing it may raise.
        lease.destroy();
      } else {
        lease.connection.off?.('error', this.noteFailure);
        lease.release();
      }
    }
  }

  private async acquireOne(): Promise<void> {
    const pending = this.pool.acquire();
    this.opening.add(pending);
    const lease = await pending.lease.finally(() => this.opening.delete(pending));
    if (this.signal.aborted) return lease.release();

    // pg ends the process over a lost connection that has no listener.
    lease.connection.on?.('error', this.noteFailure);
    this.leases.push(lease);
  }

  private async query(lease: Lease, sql: string): Promise<void> {
    this.unanswered.add(lease);
    await lease.query(sql);
    this.unanswered.delete(lease);
  }
}
