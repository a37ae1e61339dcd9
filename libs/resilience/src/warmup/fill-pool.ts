import { setMaxListeners } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { cancelOnAbort, type Lease, type Pool } from './pool.js';

/** Holds `wanted` connections at once, so that they are distinct, runs `sql` on each, and gives them all back. */
export async function fillPool(pool: Pool, wanted: number, sql: string, signal: AbortSignal): Promise<void> {
  // What the app holds is open already, and waiting for it could be waiting for ever.
  const count = Math.max(Math.min(wanted, pool.max - pool.busy()), 1);
  const held = new Set<Lease>();
  const querying = new Set<Lease>();
  const failures: unknown[] = [];
  // Also hears each held connection: pg ends the process over a lost one that has no listener.
  const fail = (error: unknown): void => void failures.push(error);

  async function hold(): Promise<void> {
    const lease = await pool.acquire(signal);
    if (signal.aborted) return lease.release();
    lease.connection.on?.('error', fail);
    held.add(lease);
  }

  async function query(lease: Lease): Promise<void> {
    querying.add(lease);
    await lease.query(sql);
    querying.delete(lease);
  }

  function giveBack(): void {
    for (const lease of held) {
      if (querying.has(lease)) {
        lease.destroy();
      } else {
        lease.release();
        lease.connection.off?.('error', fail);
      }
    }
    held.clear();
  }

  async function holdAndQuery(): Promise<void> {
    const holds: Promise<void>[] = [];
    while (holds.length < count && !signal.aborted) {
      holds.push(hold().catch(fail));
      // Lets the pool hand over an idle connection first, so that a driver knows which ones it opens.
      await nextTurn();
    }
    await Promise.all(holds);
    if (failures.length === 0) await Promise.all([...held].map((lease) => query(lease).catch(fail)));
  }

  setMaxListeners(0, signal);
  await cancelOnAbort(holdAndQuery(), signal, giveBack);
  giveBack();
  signal.throwIfAborted();
  if (failures.length > 0) throw failures[0];
}
