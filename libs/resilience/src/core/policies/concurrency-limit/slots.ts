import type { Guard, GuardedAttempt } from '../../engine/attempt.js';
import type { KeyState } from '../../engine/keyed-states.js';
import { Permit, type Result } from '../../engine/permit.js';
import type { Policy } from '../../engine/policy.js';
import { type Waiter, WaitQueue } from '../../engine/wait-queue.js';
import { AdaptiveLimit } from './adaptive-limit.js';
import { BlockedHolders } from './blocked-holders.js';
import { ConcurrencyLimitExceededError } from './concurrency-limit.error.js';
import { boundsOf, type ConcurrencyLimitSettings } from './concurrency-limit.options.js';

type RefusalReason = ConcurrencyLimitExceededError['reason'];

/** How long abandoned calls may hold every slot before callers are refused rather than left waiting. */
const PATIENCE = 5000;

/** Held until the work ends, even when its caller has stopped waiting. */
class Slot extends Permit {
  constructor(readonly slots: Slots) {
    super();
  }

  override answered(_result: Result, isAbandoned: boolean): void {
    this.slots.holderAnswered(this, isAbandoned);
  }

  override ended(wasAbandoned: boolean): void {
    this.slots.release(wasAbandoned);
  }
}

/** The slots of one limit or of one of its keys, and the queue for them. */
export class Slots implements Guard, KeyState {
  readonly mayWait = true;
  active = 0;
  abandoned = 0;
  private readonly queue: WaitQueue;
  private readonly blocked = new BlockedHolders();
  private adaptive: AdaptiveLimit | undefined = undefined;
  private isAdmitting = false;
  /** When callers begin to be refused, while only abandoned work could free a slot. */
  private giveUpAt = Infinity;

  constructor(
    private readonly policy: Policy,
    private readonly settings: ConcurrencyLimitSettings,
    private readonly counts: { refused: number },
  ) {
    this.queue = new WaitQueue(policy.clock, {
      dueAt: ({ since }) => Math.min(since + this.maxWait, this.giveUpAt),
      onDue: (waiter) => this.turnAway(waiter),
      onLeave: (waiter) => this.forget(waiter),
    });
    this.adapt(settings.limit);
  }

  get limit(): number {
    return this.adaptive?.limit ?? this.settings.limit;
  }

  get queued(): number {
    return this.queue.size;
  }

  enter(attempt: GuardedAttempt): void {
    if (this.active < this.limit && this.queued === 0) return this.grant(attempt);

    const enclosingSlots = [...attempt.call.enclosingPermits()].filter((permit) => this.isOwnSlot(permit));
    const reason = this.reasonToRefuse(attempt, enclosingSlots);
    if (reason) return this.refuse(attempt, reason);

    attempt.pause(this.policy.name, 'slot');
    this.blocked.addWaiter(this.queue.add(attempt), enclosingSlots);
    this.watchForStall();
  }

  isIdle(): boolean {
    return this.active === 0 && this.queued === 0;
  }

  /** Under a lower limit the holders keep their slots, and nobody is admitted until enough have ended. */
  reconfigure(before: ConcurrencyLimitSettings): void {
    this.adapt(before.limit === this.settings.limit ? this.limit : this.settings.limit);
    this.watchForStall();
    this.admitWaiters();
    this.queue.rearm();
  }

  holderAnswered(slot: Slot, isAbandoned: boolean): void {
    this.blocked.removeSlot(slot);
    if (isAbandoned) this.abandoned++;
    this.watchForStall();
  }

  release(wasAbandoned: boolean): void {
    this.active--;
    if (wasAbandoned) this.abandoned--;
    this.watchForStall();
    this.admitWaiters();
  }

  private get maxWait(): number {
    return this.settings.maxWait ?? Infinity;
  }

  private grant(attempt: GuardedAttempt): void {
    this.active++;
    attempt.hold(new Slot(this));
    this.adaptive?.watch(attempt, this.active);
  }

  private adapt(start: number): void {
    const bounds = boundsOf(this.policy.name, this.settings);
    if (bounds && this.adaptive) this.adaptive.reconfigure(bounds, start);
    else this.adaptive = bounds && new AdaptiveLimit(this.policy, bounds, start);
  }

  private admitWaiters(): void {
    // A waiter that the breaker refuses frees its slot at once; a loop keeps a long queue off the stack.
    if (this.isAdmitting) return;
    this.isAdmitting = true;
    while (this.queue.first && this.active < this.limit) {
      const waiter = this.queue.first;
      this.queue.remove(waiter);
      this.grant(waiter.attempt);
      waiter.attempt.resume();
    }
    this.isAdmitting = false;
  }

  private isOwnSlot(permit: Permit): boolean {
    return permit instanceof Slot && permit.slots === this;
  }

  private reasonToRefuse({ call }: GuardedAttempt, enclosingSlots: Permit[]): RefusalReason | undefined {
    if (this.blocked.sizeWith(enclosingSlots) >= this.limit) return 're-entry';
    if (call.now(this.policy.clock) >= this.giveUpAt) return 'abandoned';
    if (this.queued >= this.settings.maxQueue || this.maxWait === 0) return 'queue-full';
    return undefined;
  }

  private turnAway({ attempt, since }: Waiter): void {
    const hasWaitedItsMost = this.policy.clock.now() >= since + this.maxWait;
    this.refuse(attempt, hasWaitedItsMost ? 'max-wait' : 'abandoned');
  }

  private refuse(attempt: GuardedAttempt, reason: RefusalReason): void {
    this.counts.refused++;
    attempt.refuse(new ConcurrencyLimitExceededError(this.policy.name, reason));
  }

  private forget(waiter: Waiter): void {
    this.blocked.removeWaiter(waiter);
    this.watchForStall();
  }

  private watchForStall(): void {
    const isStalled = this.abandoned > 0 && this.abandoned + this.blocked.size >= this.limit;
    const wasStalled = this.giveUpAt < Infinity;
    if (isStalled === wasStalled) return;
    this.giveUpAt = isStalled ? this.policy.clock.now() + PATIENCE : Infinity;
    this.queue.rearm();
  }
}
