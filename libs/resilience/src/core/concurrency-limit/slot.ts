import type { Attempt } from '../call/attempt.js';
import type { Pass } from '../call/guard.js';
import type { Expiring } from '../time/expiring-queue.js';

export interface SlotOwner {
  answered(slot: Slot): void;
  ended(slot: Slot): void;
}

/** An attempt's claim on a limit: first its place in the queue, then its slot. */
export class Slot implements Pass, Expiring<Slot> {
  outer: Pass | undefined = undefined;
  previous: Slot | undefined = undefined;
  next: Slot | undefined = undefined;
  /** `abandoned`: the caller has been answered, but the work goes on. */
  state: 'waiting' | 'held' | 'abandoned' | 'free' = 'waiting';
  /** While it waits: the slots of the same limit that it is nested under. */
  enclosing: Slot[] | undefined = undefined;
  /** While it is held: how many calls nested under it are waiting. */
  nestedWaiters = 0;

  constructor(
    private readonly owner: SlotOwner,
    readonly attempt: Attempt,
    readonly since: number,
  ) {}

  answered(): void {
    this.owner.answered(this);
  }

  ended(): void {
    this.owner.ended(this);
  }

  findEnclosing(): Slot[] | undefined {
    let found: Slot[] | undefined;
    for (let outer = this.attempt.parent; outer; outer = outer.parent) {
      for (let pass = outer.pass; pass; pass = pass.outer) {
        if (pass instanceof Slot && pass.owner === this.owner) (found ??= []).push(pass);
      }
    }
    return found;
  }
}
