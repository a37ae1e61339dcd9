import type { Clock, Timer } from '../time/clock.js';
import { type Attempt, Permit } from './attempt.js';

/** An attempt in a queue. It carries its own links, so leaving from the middle takes constant time. */
export class Waiter extends Permit {
  ahead: Waiter | undefined = undefined;
  behind: Waiter | undefined = undefined;

  constructor(
    /** Undefined once it has left. */
    public queue: WaitQueue | undefined,
    readonly attempt: Attempt,
    readonly since: number,
  ) {
    super();
  }

  override answered(): void {
    this.queue?.remove(this);
  }
}

export interface QueueRules {
  /** When the first falls due, or Infinity. */
  dueAt(first: Waiter, now: number): number;
  /** It has fallen due, and has left the queue. */
  onDue(first: Waiter): void;
  /** Any waiter has left the queue, for whatever reason. */
  onLeave?(waiter: Waiter): void;
}

/**
 * Attempts in the order they came: waiting for a token, for a slot, or for their time limit.
 * They fall due in that order too, so one timer serves them all.
 */
export class WaitQueue {
  first: Waiter | undefined = undefined;
  last: Waiter | undefined = undefined;
  size = 0;
  private timer: Timer | undefined = undefined;

  constructor(
    private readonly clock: Clock,
    private readonly rules: QueueRules,
  ) {}

  add(attempt: Attempt): Waiter {
    const waiter = new Waiter(this, attempt, attempt.call.now(this.clock));
    attempt.hold(waiter);
    waiter.ahead = this.last;
    if (this.last) this.last.behind = waiter;
    else this.first = waiter;
    this.last = waiter;
    this.size++;

    if (!this.timer || this.timer.mayBeLost?.()) this.rearm();
    else if (this.size === 1) this.timer.keepAlive(true);
    return waiter;
  }

  remove(waiter: Waiter): void {
    const { ahead, behind } = waiter;
    if (ahead) ahead.behind = behind;
    else this.first = behind;
    if (behind) behind.ahead = ahead;
    else this.last = ahead;
    waiter.queue = undefined;
    waiter.ahead = undefined;
    waiter.behind = undefined;
    this.size--;

    // The next call is likely to need the timer again, and a new one costs more than the rest of a call.
    if (this.size === 0) this.timer?.keepAlive(false);
    this.rules.onLeave?.(waiter);
  }

  /** Call it when the first may fall due sooner than it would have. */
  rearm(): void {
    this.timer?.cancel();
    this.timer = undefined;
    if (!this.first) return;
    const now = this.clock.now();
    const dueAt = this.rules.dueAt(this.first, now);
    if (dueAt < Infinity) this.timer = this.clock.setTimer(() => this.serve(), dueAt - now);
  }

  /** Hands over those that are due now, without waiting for the timer. */
  serve(): void {
    const now = this.clock.now();
    while (this.first && this.rules.dueAt(this.first, now) <= now) {
      const due = this.first;
      this.remove(due);
      this.rules.onDue(due);
    }
    this.rearm();
  }
}
