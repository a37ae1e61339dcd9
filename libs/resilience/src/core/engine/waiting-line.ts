import type { Clock, Timer } from '../time/clock.js';
import type { GuardedAttempt } from './attempt.js';
import { Permit } from './permit.js';

/** An attempt's place in a line. It carries its own links, so leaving from the middle takes constant time. */
export class Place extends Permit {
  ahead: Place | undefined = undefined;
  behind: Place | undefined = undefined;

  constructor(
    /** Undefined once it has left. */
    public line: WaitingLine | undefined,
    readonly attempt: GuardedAttempt,
    readonly since: number,
  ) {
    super();
  }

  override answered(): void {
    this.line?.remove(this);
  }
}

export interface LineRules {
  /** When the first in line falls due, or Infinity. */
  dueAt(first: Place): number;
  /** It has fallen due, and has left the line. */
  onDue(first: Place): void;
  /** Any place has left the line, for whatever reason. */
  onLeave?(place: Place): void;
}

/**
 * Attempts in the order they came: waiting for a token, for a slot, or for their time limit.
 * They fall due in that order too, so one timer serves them all.
 */
export class WaitingLine {
  first: Place | undefined = undefined;
  size = 0;
  private last: Place | undefined = undefined;
  private timer: Timer | undefined = undefined;

  constructor(
    private readonly clock: Clock,
    private readonly rules: LineRules,
  ) {}

  add(attempt: GuardedAttempt): Place {
    const place = new Place(this, attempt, attempt.call.now(this.clock));
    attempt.hold(place);
    place.ahead = this.last;
    if (this.last) this.last.behind = place;
    else this.first = place;
    this.last = place;
    this.size++;

    if (!this.timer || this.timer.mayBeLost?.()) this.rearm();
    else if (this.size === 1) this.timer.keepAlive(true);
    return place;
  }

  remove(place: Place): void {
    const { ahead, behind } = place;
    if (ahead) ahead.behind = behind;
    else this.first = behind;
    if (behind) behind.ahead = ahead;
    else this.last = ahead;
    place.line = undefined;
    place.ahead = undefined;
    place.behind = undefined;
    this.size--;

    // The next call is likely to need the timer again, and a new one costs more than the rest of a call.
    if (this.size === 0) this.timer?.keepAlive(false);
    this.rules.onLeave?.(place);
  }

  /** Call it when the first in line may fall due sooner than it would have. */
  rearm(): void {
    this.timer?.cancel();
    this.timer = undefined;
    const dueAt = this.first ? this.rules.dueAt(this.first) : Infinity;
    if (dueAt < Infinity) this.timer = this.clock.setTimer(() => this.serve(), dueAt - this.clock.now());
  }

  /** Hands over those that are due now, without waiting for the timer. */
  serve(): void {
    const now = this.clock.now();
    while (this.first && this.rules.dueAt(this.first) <= now) {
      const due = this.first;
      this.remove(due);
      this.rules.onDue(due);
    }
    this.rearm();
  }
}
