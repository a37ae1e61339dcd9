import type { Attempt } from '../call/attempt.js';
import { WaitingLine } from '../call/waiting-line.js';
import { ConcurrencyLimitExceededError } from '../errors.js';
import { Policy, type SettingsOf } from '../policy.js';
import { CONCURRENCY_LIMIT, type ConcurrencyLimitOptions } from './concurrency-limit.options.js';
import { Reentry } from './reentry.js';

/** How long abandoned calls may hold every slot before callers are refused rather than left waiting. */
const PATIENCE = 5000;

/** Bounds how many calls run at once. The others wait, first in first out. */
export class ConcurrencyLimitPolicy extends Policy {
  /** @internal */
  static readonly spec = CONCURRENCY_LIMIT;
  /** @internal */
  declare readonly settings: SettingsOf<typeof CONCURRENCY_LIMIT>;
  readonly limit: number = this.settings.limit;
  /** @internal */
  readonly maxWait = this.settings.maxWait ?? Infinity;
  /** @internal */
  refused = 0;
  private holders = 0;
  private abandonedHolders = 0;
  private admitting = false;
  /** When callers begin to be refused, while only abandoned work could free a slot. */
  private giveUpAt = Infinity;
  private readonly reentry = new Reentry(this);
  private readonly queue = new WaitingLine(
    this.clock,
    ({ since }) => Math.min(since + this.maxWait, this.giveUpAt),
    (late) =>
      late.interrupt('refused', this.refusal(this.giveUpAt < late.since + this.maxWait ? 'abandoned' : 'max-wait')),
  );

  constructor(options: ConcurrencyLimitOptions) {
    super(CONCURRENCY_LIMIT, options);
  }

  /** Slots in use, abandoned ones too. */
  get active(): number {
    return this.holders;
  }

  /** Callers waiting for a slot. */
  get queued(): number {
    return this.queue.size;
  }

  /** Slots whose caller timed out or aborted, and whose work has not ended. */
  get abandoned(): number {
    return this.abandonedHolders;
  }

  /** @internal */
  enter(attempt: Attempt): Error | void {
    if (this.holders < this.limit && this.queue.size === 0) return this.grant(attempt);
    this.reentry.add(attempt);
    if (this.reentry.blocked.size >= this.limit) return this.refusal('re-entry');
    if (attempt.now(this.clock) >= this.giveUpAt) return this.refusal('abandoned');
    if (this.queue.size >= this.settings.maxQueue || this.maxWait === 0) return this.refusal('queue-full');
    attempt.waitIn(this.queue);
    this.watchForStall();
  }

  /** @internal */
  answered(attempt: Attempt): void {
    this.reentry.remove(attempt);
    if (attempt.working) this.abandonedHolders++;
    this.watchForStall();
  }

  /** @internal */
  ended(attempt: Attempt, wasAbandoned: boolean): void {
    if (!attempt.holdsSlot) return;
    this.holders--;
    if (wasAbandoned) this.abandonedHolders--;
    this.watchForStall();
    // A waiter that the breaker refuses frees its slot at once; a loop keeps a long queue off the stack.
    if (this.admitting) return;
    this.admitting = true;
    for (let waiter = this.queue.first; waiter && this.holders < this.limit; waiter = this.queue.first) {
      this.queue.remove(waiter);
      this.reentry.remove(waiter);
      this.grant(waiter);
      waiter.resume();
    }
    this.admitting = false;
  }

  private grant(attempt: Attempt): void {
    attempt.holdsSlot = true;
    this.holders++;
  }

  private refusal(reason: ConcurrencyLimitExceededError['reason']): Error {
    this.refused++;
    return new ConcurrencyLimitExceededError(this.name, reason);
  }

  private watchForStall(): void {
    const stalled = this.abandonedHolders > 0 && this.abandonedHolders + this.reentry.blocked.size === this.limit;
    if (stalled === this.giveUpAt < Infinity) return;
    this.giveUpAt = stalled ? this.clock.now() + PATIENCE : Infinity;
    this.queue.rearm();
  }
}
