export interface Rate {
  readonly limit: number;
  readonly period: number;
  readonly burst?: number | undefined;
}

/** Starts full and refills evenly. */
export class TokenBucket {
  /** A token is `period` units of credit, and a millisecond earns `limit`. That keeps whole times exact. */
  private credit: number;
  private limit: number;
  private period: number;
  private capacity: number;

  constructor(
    rate: Rate,
    public refilledAt: number,
  ) {
    this.limit = rate.limit;
    this.period = rate.period;
    this.capacity = capacityOf(rate);
    this.credit = this.capacity;
  }

  get isFull(): boolean {
    return this.credit === this.capacity;
  }

  refill(now: number): void {
    const earned = (now - this.refilledAt) * this.limit;
    this.credit = Math.min(this.credit + earned, this.capacity);
    this.refilledAt = now;
  }

  /** How long after the last refill it will have earned this many tokens. */
  waitFor(tokens: number): number {
    const lacking = tokens * this.period - this.credit;
    return lacking > 0 ? Math.ceil(lacking / this.limit) : 0;
  }

  take(): void {
    this.credit -= this.period;
  }

  /** Keeps the tokens that it has earned until now, as far as they fit. */
  changeRate(rate: Rate, now: number): void {
    this.refill(now);
    const credit = (this.credit * rate.period) / this.period;
    this.limit = rate.limit;
    this.period = rate.period;
    this.capacity = capacityOf(rate);
    this.credit = Math.min(credit, this.capacity);
  }

  /** Takes over the level of a bucket with the same rate. */
  levelWith(other: TokenBucket): void {
    this.credit = other.credit;
    this.refilledAt = other.refilledAt;
  }
}

function capacityOf({ limit, period, burst = limit }: Rate): number {
  return burst * period;
}
