import type { Attempt } from '../call/attempt.js';
import type { Pass } from '../call/guard.js';
import type { Plan } from '../call/plan.js';
import { ConcurrencyLimitExceededError } from '../errors.js';
import { POLICY_RULES } from '../options/policy.options.js';
import { readOptions, required } from '../options/read-options.js';
import { Policy } from '../policy.js';
import type { Timer } from '../time/clock.js';
import { ExpiringQueue } from '../time/expiring-queue.js';
import {
  CONCURRENCY_LIMIT_DEFAULTS,
  CONCURRENCY_LIMIT_RULES,
  type ConcurrencyLimitOptions,
} from './concurrency-limit.options.js';
import { Holders } from './holders.js';
import { Slot } from './slot.js';

type Refusal = ConcurrencyLimitExceededError['reason'];

const RULES = { ...POLICY_RULES, ...CONCURRENCY_LIMIT_RULES };
/** How long abandoned calls may hold every slot before callers are refused rather than left waiting. */
const PATIENCE = 5000;

/** Bounds how many calls run at once. The others wait, first in first out. */
export class ConcurrencyLimitPolicy extends Policy {
  readonly limit: number;
  /** @internal */
  readonly maxWait: number;
  /** @internal */
  refused = 0;
  private readonly maxQueue: number;
  private readonly holders = new Holders();
  private readonly queue: ExpiringQueue<Slot>;
  private admitting = false;
  private stuckSince: number | undefined = undefined;
  private stuckTimer: Timer | undefined = undefined;

  constructor(options: ConcurrencyLimitOptions) {
    const settings = { ...CONCURRENCY_LIMIT_DEFAULTS, ...readOptions('Concurrency limit', RULES, options) };
    super(settings);
    this.limit = required('Concurrency limit', 'limit', settings.limit);
    this.maxWait = settings.maxWait ?? Infinity;
    this.maxQueue = this.maxWait === 0 ? 0 : settings.maxQueue;
    this.queue = new ExpiringQueue(this.clock, this.maxWait, (slot) => this.refuse(slot, 'max-wait'));
  }

  /** Slots in use, abandoned ones too. */
  get active(): number {
    return this.holders.active;
  }

  /** Callers waiting for a slot. */
  get queued(): number {
    return this.queue.size;
  }

  /** Slots whose caller timed out or aborted, and whose work has not ended. */
  get abandoned(): number {
    return this.holders.abandoned;
  }

  /** @internal */
  enter(attempt: Attempt): Pass | undefined {
    const slot = new Slot(this, attempt, attempt.now(this.clock));
    if (this.holders.active < this.limit && this.queue.size === 0) {
      this.holders.setState(slot, 'held');
      return slot;
    }
    slot.enclosing = slot.findEnclosing();
    const refusal = this.refusalFor(slot);
    if (refusal) {
      this.refuse(slot, refusal);
      return undefined;
    }
    attempt.pause();
    this.queue.push(slot);
    this.holders.holdUp(slot, 1);
    this.watchForStall();
    return slot;
  }

  /** @internal */
  answered(slot: Slot): void {
    if (slot.state === 'waiting') this.dequeue(slot, 'free');
    else if (slot.attempt.working) this.holders.setState(slot, 'abandoned');
    else return;
    this.watchForStall();
  }

  /** @internal */
  ended(slot: Slot): void {
    if (slot.state === 'free') return;
    this.holders.setState(slot, 'free');
    this.watchForStall();
    this.admitWaiters();
  }

  /** @internal */
  protected parts(): Pick<Plan, 'retry' | 'guards'> {
    return { retry: undefined, guards: [this] };
  }

  private refusalFor(slot: Slot): Refusal | undefined {
    if (slot.enclosing && this.holders.blockedWith(slot) >= this.limit) return 're-entry';
    if (slot.since >= (this.stuckSince ?? Infinity) + PATIENCE) return 'abandoned';
    return this.queue.size >= this.maxQueue ? 'queue-full' : undefined;
  }

  private refuse(slot: Slot, reason: Refusal): void {
    this.refused++;
    slot.attempt.refuse(new ConcurrencyLimitExceededError(this.name, reason));
  }

  private dequeue(slot: Slot, state: 'held' | 'free'): void {
    this.queue.remove(slot);
    this.holders.holdUp(slot, -1);
    slot.enclosing = undefined;
    this.holders.setState(slot, state);
  }

  private admitWaiters(): void {
    // A waiter that the breaker refuses frees its slot at once; a loop keeps a long queue off the stack.
    if (this.admitting) return;
    this.admitting = true;
    for (let slot = this.queue.first; slot && this.holders.active < this.limit; slot = this.queue.first) {
      this.dequeue(slot, 'held');
      slot.attempt.resume();
    }
    this.admitting = false;
  }

  /** The limit is stuck while only abandoned work could free a slot. Its timer runs only for waiters. */
  private watchForStall(): void {
    const { abandoned, blocked } = this.holders;
    const stuck = abandoned > 0 && abandoned + blocked === this.limit;
    this.stuckSince = stuck ? (this.stuckSince ?? this.clock.now()) : undefined;
    if (this.stuckSince !== undefined && this.queue.size > 0) {
      const remaining = this.stuckSince + PATIENCE - this.clock.now();
      this.stuckTimer ??= this.clock.setTimer(() => this.refuseWaiters(), remaining);
    } else {
      this.stuckTimer?.cancel();
      this.stuckTimer = undefined;
    }
  }

  private refuseWaiters(): void {
    for (let slot = this.queue.first; slot && this.stuckSince !== undefined; slot = this.queue.first) {
      this.refuse(slot, 'abandoned');
    }
  }
}
