import type { Clock, Timer } from '../time/clock.js';
import type { Attempt } from './attempt.js';

/**
 * Attempts in the order they came: waiting for a token, for a slot, or for their time limit. They fall due in that
 * order too, so one timer serves them all. Each carries its own links, so leaving from the middle takes constant time.
 */
export class WaitingLine {
  first: Attempt | undefined = undefined;
  size = 0;
  private last: Attempt | undefined = undefined;
  private timer: Timer | undefined = undefined;

  constructor(
    private readonly clock: Clock,
    private readonly dueAt: (first: Attempt) => number,
    private readonly onDue: (first: Attempt) => void,
  ) {}

  add(attempt: Attempt): void {
    attempt.call.keepContext();
    attempt.line = this;
    attempt.since = attempt.now(this.clock);
    attempt.previous = this.last;
    if (this.last) this.last.next = attempt;
    else this.first = attempt;
    this.last = attempt;
    if (++this.size > 1) return;
    if (this.timer) this.timer.keepAlive(true);
    else this.rearm();
  }

  remove(attempt: Attempt): void {
    const { previous, next } = attempt;
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.last = previous;
    attempt.line = attempt.previous = attempt.next = undefined;
    // The next call is likely to need the timer again, and a new one costs more than the rest of a call.
    if (--this.size === 0) this.timer?.keepAlive(false);
  }

  /** Call it when the first in line may fall due sooner than it would have. */
  rearm(): void {
    this.timer?.cancel();
    const dueAt = this.first ? this.dueAt(this.first) : Infinity;
    this.timer = dueAt < Infinity ? this.clock.setTimer(() => this.serve(), dueAt - this.clock.now()) : undefined;
  }

  private serve(): void {
    const now = this.clock.now();
    for (let attempt = this.first; attempt && this.dueAt(attempt) <= now; attempt = this.first) {
      this.remove(attempt);
      this.onDue(attempt);
    }
    this.rearm();
  }
}
