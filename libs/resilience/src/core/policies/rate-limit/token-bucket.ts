import type { RateLimitSettings } from './rate-limit.options.js';

/** Starts full and refills evenly. */
export class TokenBucket {
  /** A token is `period` units of credit, and a millisecond earns `limit`. That keeps whole times exact. */
  private credit: number;
  private readonly capacity: number;

  constructor(
    private readonly settings: RateLimitSettings,
    public refilledAt: number,
  ) {
    this.capacity = (settings.burst ?? settings.limit) * settings.period;
    this.credit = this.capacity;
  }

  refill(now: number): void {
    const earned = (now - this.refilledAt) * this.settings.limit;
    this.credit = Math.min(this.credit + earned, this.capacity);
    this.refilledAt = now;
  }

  /** How long after the last refill it will have earned this many tokens. */
  waitFor(tokens: number): number {
    const { limit, period } = this.settings;
    const lacking = tokens * period - this.credit;
    return lacking > 0 ? Math.ceil(lacking / limit) : 0;
  }

  take(): void {
    this.credit -= this.settings.period;
  }
}
