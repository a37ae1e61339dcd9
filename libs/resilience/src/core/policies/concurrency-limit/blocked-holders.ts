import type { Permit } from '../../engine/permit.js';
import type { Waiter } from '../../engine/wait-queue.js';

/** The slots of one limit whose holders wait on nested calls that queue for the same limit. */
export class BlockedHolders {
  /** For each such slot, the number of those calls. */
  private readonly waitersBySlot = new Map<Permit, number>();
  private readonly slotsByWaiter = new Map<Waiter, readonly Permit[]>();

  get size(): number {
    return this.waitersBySlot.size;
  }

  /** How many would be blocked, were these too. */
  sizeWith(slots: readonly Permit[]): number {
    return this.size + slots.filter((slot) => !this.waitersBySlot.has(slot)).length;
  }

  /** `slots` are those of the attempts that the waiter is nested under. */
  addWaiter(waiter: Waiter, slots: readonly Permit[]): void {
    if (slots.length > 0) this.slotsByWaiter.set(waiter, slots);
    for (const slot of slots) this.waitersBySlot.set(slot, (this.waitersBySlot.get(slot) ?? 0) + 1);
  }

  removeWaiter(waiter: Waiter): void {
    for (const slot of this.slotsByWaiter.get(waiter) ?? []) {
      const others = (this.waitersBySlot.get(slot) ?? 0) - 1;
      if (others > 0) this.waitersBySlot.set(slot, others);
      else this.waitersBySlot.delete(slot);
    }
    this.slotsByWaiter.delete(waiter);
  }

  /** A holder that has its result waits on nothing. */
  removeSlot(slot: Permit): void {
    if (this.size > 0) this.waitersBySlot.delete(slot);
  }
}
