import type { Slot } from './slot.js';

/** Counts a limit's slots by whether their holders can still be expected to give them back. */
export class Holders {
  active = 0;
  abandoned = 0;
  /** Holders that wait on a nested call to the same limit. */
  blocked = 0;

  setState(slot: Slot, state: Slot['state']): void {
    this.count(slot, -1);
    slot.state = state;
    this.count(slot, 1);
  }

  /** Notes that `waiter` began (1) or ceased (-1) to hold up the slots that it is nested under. */
  holdUp(waiter: Slot, change: 1 | -1): void {
    for (const slot of waiter.enclosing ?? []) {
      this.count(slot, -1);
      slot.nestedWaiters += change;
      this.count(slot, 1);
    }
  }

  /** How many holders would be blocked if `waiter` waited too. */
  blockedWith({ enclosing = [] }: Slot): number {
    return this.blocked + enclosing.filter((slot) => slot.nestedWaiters === 0).length;
  }

  private count({ state, nestedWaiters }: Slot, change: 1 | -1): void {
    if (state === 'waiting' || state === 'free') return;
    this.active += change;
    if (state === 'abandoned') this.abandoned += change;
    else if (nestedWaiters > 0) this.blocked += change;
  }
}
