import { TURN_MS } from './event-loop.js';

/** Slightly faster than the estimate allows, so that its errors do not leave the loop idle. */
const HEADROOM = 1.1;

/**
 * Starts work no faster than the event loop can do it: a token bucket of the loop's time.
 * Without it, the whole queue would start while the first requests wait for their database, and all compute at once.
 */
export class Pace {
  private creditMs = TURN_MS;

  constructor(private refilledAt: number) {}

  /** How long until the next request may start; 0 if it may now. */
  waitMs(now: number): number {
    this.creditMs = Math.min(this.creditMs + (now - this.refilledAt) * HEADROOM, TURN_MS);
    this.refilledAt = now;
    return Math.max(-this.creditMs / HEADROOM, 0);
  }

  spend(costMs: number): void {
    this.creditMs -= costMs;
  }
}
