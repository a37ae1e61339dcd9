import { type Attempt, type Guard, Permit } from '../../engine/attempt.js';
import type { KeyState } from '../../engine/keyed-states.js';
import type { Result } from '../../engine/call.js';
import type { Policy } from '../../engine/policy.js';
import { type Waiter, WaitQueue } from '../../engine/wait-queue.js';
import { AdaptiveLimit } from './adaptive-limit.js';
import { boundsOf, type ConcurrencyLimitSettings } from './concurrency-limit.options.js';
import { DeadlockDetector, type Holder, STALL_TIMEOUT } from './deadlocks.js';

type RefusalReason = 'queue-full' | 'max-wait' | 'abandoned' | 're-entry';

/** What the semaphores of one limit have in common. */
interface Limiter extends Policy {
  readonly settings: ConcurrencyLimitSettings;
  refuse(attempt: Attempt, reason: RefusalReason): void;
}

/** Held until the work ends, even when its caller has stopped waiting. */
class Slot extends Permit implements Holder {
  isAnswered = false;

  constructor(
    readonly semaphore: Semaphore,
    private readonly measure: ((result: Result) => void) | undefined,
  ) {
    super();
  }

  override answered(result: Result, isAbandoned: boolean): void {
    this.isAnswered = true;
    this.measure?.(result);
    this.semaphore.holderAnswered(this, isAbandoned);
  }

  override ended(wasAbandoned: boolean): void {
    this.semaphore.release(wasAbandoned);
  }
}

/** The slots of one limit or of one of its keys, and the queue for them. */
export class Semaphore implements Guard, KeyState {
  readonly mayWait = true;
  active = 0;
  abandoned = 0;
  readonly deadlocks: DeadlockDetector;
  private readonly queue: WaitQueue;
  private adaptive: AdaptiveLimit | undefined = undefined;
  private isAdmitting = false;
  /** When callers begin to be refused, while only abandoned work could free a slot. */
  private giveUpAt = Infinity;

  constructor(private readonly policy: Limiter) {
    this.deadlocks = new DeadlockDetector(this, policy.clock, ({ attempt }) => policy.refuse(attempt, 're-entry'));
    this.queue = new WaitQueue(policy.clock, {
      dueAt: ({ since }) => Math.min(since + this.maxWait, this.giveUpAt),
      onDue: (waiter) => this.timeOut(waiter),
      onLeave: (waiter) => this.forget(waiter),
    });
    this.adapt(policy.settings.limit);
  }

  get limit(): number {
    return this.adaptive?.limit ?? this.policy.settings.limit;
  }

  get queued(): number {
    return this.queue.size;
  }

  enter(attempt: Attempt): void {
    if (this.active < this.limit && this.queued === 0) return this.grant(attempt);

    const holders = [...attempt.enclosingPermits()].filter((permit) => permit instanceof Slot);
    const reason = this.reasonToRefuse(attempt, holders);
    if (reason) return this.policy.refuse(attempt, reason);

    attempt.pause(this.policy.name, 'slot');
    this.deadlocks.addWaiter(this.queue.add(attempt), holders);
    this.watchForStall();
  }

  isIdle(): boolean {
    return this.active === 0 && this.queued === 0;
  }

  /** Under a lower limit the holders keep their slots, and nobody is admitted until enough have ended. */
  reconfigure(before: ConcurrencyLimitSettings): void {
    const { limit } = this.policy.settings;
    this.adapt(before.limit === limit ? this.limit : limit);
    this.queue.rearm();
  }

  /** Call it when a slot has come free or the limit may have moved. */
  serveWaiters(): void {
    this.deadlocks.refuseReentries();
    this.watchForStall();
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

  holderAnswered(slot: Slot, isAbandoned: boolean): void {
    this.deadlocks.removeHolder(slot);
    if (!isAbandoned) return this.watchForStall();
    this.abandoned++;
    // Its timeout may have moved an adaptive limit, and its slot may never come back.
    this.serveWaiters();
  }

  release(wasAbandoned: boolean): void {
    this.active--;
    if (wasAbandoned) this.abandoned--;
    this.serveWaiters();
  }

  private get maxWait(): number {
    return this.policy.settings.maxWait ?? Infinity;
  }

  private grant(attempt: Attempt): void {
    this.active++;
    attempt.hold(new Slot(this, this.adaptive?.watch(attempt.call, this.active)));
  }

  private adapt(start: number): void {
    const bounds = boundsOf(this.policy.name, this.policy.settings);
    this.adaptive = bounds && (this.adaptive ?? new AdaptiveLimit(this.policy));
    this.adaptive?.beginRound(start, bounds);
  }

  private reasonToRefuse({ call }: Attempt, holders: Holder[]): RefusalReason | undefined {
    if (this.deadlocks.wouldBlockAll(holders)) return 're-entry';
    if (call.now(this.policy.clock) >= this.giveUpAt) return 'abandoned';
    if (this.queued >= this.policy.settings.maxQueue || this.maxWait === 0) return 'queue-full';
    return undefined;
  }

  private timeOut({ attempt, since }: Waiter): void {
    const hasWaitedItsMost = this.policy.clock.now() >= since + this.maxWait;
    this.policy.refuse(attempt, hasWaitedItsMost ? 'max-wait' : 'abandoned');
  }

  private forget(waiter: Waiter): void {
    this.deadlocks.removeWaiter(waiter);
    this.watchForStall();
  }

  private watchForStall(): void {
    const isStalled = this.abandoned > 0 && this.abandoned + this.deadlocks.blockedSlots >= this.limit;
    const wasStalled = this.giveUpAt < Infinity;
    if (isStalled === wasStalled) return;
    this.giveUpAt = isStalled ? this.policy.clock.now() + STALL_TIMEOUT : Infinity;
    this.queue.rearm();
  }
}
