import type { Waiter } from '../../engine/wait-queue.js';
import type { Clock, Timer } from '../../time/clock.js';

/** How long no slot can come free, because of abandoned calls or a cycle of limits, before waiters are refused. */
export const STALL_TIMEOUT = 5000;
const CYCLE_CHECK_INTERVAL = 1000;

interface Semaphore {
  readonly limit: number;
  readonly abandoned: number;
  readonly deadlocks: DeadlockDetector;
}

/** The slot of an attempt that a waiter is nested under. */
export interface Holder {
  readonly semaphore: Semaphore;
  /** It has its result, and so waits on nothing. */
  readonly isAnswered: boolean;
}

/** Refuses the waiters of one semaphore whose slot could only come from a holder that waits for them. */
export class DeadlockDetector {
  /** The waiters that are nested under holders of any limit, oldest first. */
  private readonly nested = new Map<Waiter, readonly Holder[]>();
  /** The semaphore's own holders among those, each with its number of waiters. */
  private readonly blocked = new Map<Holder, number>();
  private timer: Timer | undefined = undefined;

  constructor(
    private readonly semaphore: Semaphore,
    private readonly clock: Clock,
    private readonly refuse: (waiter: Waiter) => void,
  ) {}

  get blockedSlots(): number {
    return this.blocked.size;
  }

  wouldBlockAll(holders: readonly Holder[]): boolean {
    const newlyBlocked = holders.filter((holder) => holder.semaphore === this.semaphore && !this.blocked.has(holder));
    return newlyBlocked.length > 0 && this.blockedSlots + newlyBlocked.length >= this.semaphore.limit;
  }

  addWaiter(waiter: Waiter, holders: readonly Holder[]): void {
    if (holders.length === 0) return;
    this.nested.set(waiter, holders);
    for (const holder of holders) {
      if (holder.semaphore === this.semaphore) this.blocked.set(holder, (this.blocked.get(holder) ?? 0) + 1);
    }
    this.watchForCycle();
  }

  removeWaiter(waiter: Waiter): void {
    for (const holder of this.nested.get(waiter) ?? []) {
      const others = (this.blocked.get(holder) ?? 0) - 1;
      if (others > 0) this.blocked.set(holder, others);
      else this.blocked.delete(holder);
    }
    this.nested.delete(waiter);
    if (this.nested.size > 0) return;
    this.timer?.cancel();
    this.timer = undefined;
  }

  removeHolder(holder: Holder): void {
    if (this.blocked.size > 0) this.blocked.delete(holder);
  }

  /** A limit that has fallen may leave no holder that can finish. The newest waiters would not have been let in. */
  refuseReentries(): void {
    if (this.blockedSlots < this.semaphore.limit) return;
    for (const [waiter, holders] of [...this.nested].reverse()) {
      if (this.blockedSlots < this.semaphore.limit) return;
      if (waiter.queue && holders.some((holder) => this.blocked.has(holder))) this.refuse(waiter);
    }
  }

  /** As a database does, after a wait: looking costs time, and a holder that did not await its call ends by itself. */
  private watchForCycle(): void {
    if (this.timer || this.nested.size === 0) return;
    this.timer = this.clock.setTimer(() => {
      this.timer = undefined;
      this.breakCycle();
      this.watchForCycle();
    }, CYCLE_CHECK_INTERVAL);
  }

  /** Frees one holder. Were that not enough, the next check would free another. */
  private breakCycle(): void {
    const stuck = this.stuckHolders();
    const victim = this.stalledHolders().findLast((holder) => stuck.has(holder));
    if (!victim) return;
    for (const [waiter, holders] of [...this.nested]) {
      if (waiter.queue && holders.includes(victim)) this.refuse(waiter);
    }
  }

  /** The holders of the semaphores, this one among them, whose every slot waits for one of these semaphores. */
  private stuckHolders(): Set<Holder> {
    const suspects = new Set([this.semaphore]);
    for (const { deadlocks } of suspects) {
      for (const { semaphore } of deadlocks.stalledHolders()) suspects.add(semaphore);
    }

    while (suspects.has(this.semaphore)) {
      const waiting = [...suspects].flatMap(({ deadlocks }) => deadlocks.stalledHolders());
      const stuck = new Set(waiting.filter(({ semaphore }) => suspects.has(semaphore)));
      const slots = new Map<Semaphore, number>();
      for (const { semaphore } of stuck) slots.set(semaphore, (slots.get(semaphore) ?? semaphore.abandoned) + 1);

      const cleared = [...suspects].filter((semaphore) => (slots.get(semaphore) ?? 0) < semaphore.limit);
      if (cleared.length === 0) return stuck;
      for (const semaphore of cleared) suspects.delete(semaphore);
    }
    return new Set();
  }

  /** The holders, of any limit, that have long been waiting for this semaphore. */
  private stalledHolders(): Holder[] {
    const stalledSince = this.clock.now() - STALL_TIMEOUT;
    const holders = [...this.nested].flatMap(([{ since }, holders]) => (since <= stalledSince ? holders : []));
    return holders.filter(({ isAnswered }) => !isAnswered);
  }
}
