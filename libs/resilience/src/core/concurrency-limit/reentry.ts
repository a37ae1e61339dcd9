import type { Attempt, Guard } from '../call/attempt.js';

/** Which holders of one limit wait on calls nested under them that queue for the same limit. */
export class Reentry {
  /** Each such holder, with the number of those calls. */
  readonly blocked = new Map<Attempt, number>();
  private readonly holdersByWaiter = new Map<Attempt, Attempt[]>();

  constructor(private readonly limit: Guard) {}

  /** Counts `waiter` as holding up the holders that it is nested under. */
  add(waiter: Attempt): void {
    const holders: Attempt[] = [];
    for (let outer = waiter.parent; outer; outer = outer.parent) {
      if (outer.outcome === 'pending' && outer.call.pipeline.guards.includes(this.limit)) holders.push(outer);
    }
    if (holders.length > 0) this.holdersByWaiter.set(waiter, holders);
    for (const holder of holders) this.blocked.set(holder, (this.blocked.get(holder) ?? 0) + 1);
  }

  /** For an attempt that has left the queue, or has been answered. */
  remove(attempt: Attempt): void {
    if (this.holdersByWaiter.size === 0) return;
    this.blocked.delete(attempt);
    for (const holder of this.holdersByWaiter.get(attempt) ?? []) {
      const others = (this.blocked.get(holder) ?? 0) - 1;
      if (others > 0) this.blocked.set(holder, others);
      else this.blocked.delete(holder);
    }
    this.holdersByWaiter.delete(attempt);
  }
}
