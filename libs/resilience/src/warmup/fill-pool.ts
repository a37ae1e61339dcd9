import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Lease, Pool } from './drivers.js';

/** Holds `wanted` connections at once, so that they are distinct, runs `sql` on each, and gives them all back. */
export async function fillPool(pool: Pool, wanted: number, sql: string, signal: AbortSignal): Promise<void> {
  // What the app holds is open already, and waiting for it could be waiting for ever.
  const count = Math.max(Math.min(wanted, pool.max - pool.busy()), 1);
  const opening = new Set<{ cancel(): void }>();
  const held: Lease[] = [];
  const answered = new Set<Lease>();
  let queried = false;
  const failures: unknown[] = [];
  // Also hears each held connection: pg ends the process over a lost one that has no listener.
  const fail = (error: unknown): void => void failures.push(error);

  async function hold(): Promise<void> {
    const pending = pool.acquire();
    opening.add(pending);
    const lease = await pending.lease.finally(() => opening.delete(pending));
    if (signal.aborted) return lease.release(false);
    lease.connection.on?.('error', fail);
    held.push(lease);
  }

  function giveBack(): void {
    for (const pending of opening) pending.cancel();
    for (const lease of held.splice(0)) {
      const broken = queried && !answered.has(lease);
      if (!broken) lease.connection.off?.('error', fail);
      lease.release(broken);
    }
  }

  signal.addEventListener('abort', giveBack);
  const holds: Promise<void>[] = [];
  while (holds.length < count && !signal.aborted) {
    holds.push(hold().catch(fail));
    // Lets the pool hand over an idle connection first, so that a driver knows which ones it opens.
    await nextTurn();
  }
  await Promise.all(holds);
  queried = failures.length === 0;
  if (queried) await Promise.all(held.map((lease) => lease.query(sql).then(() => answered.add(lease), fail)));
  giveBack();
  if (failures.length > 0) throw failures[0];
}
