/** Starts full and refills evenly. A token is `period` units of credit, which keeps whole times exact. */
export class TokenBucket {
  private credit: number;

  constructor(
    private readonly limit: number,
    private readonly period: number,
    private refilledAt: number,
  ) {
    this.credit = limit * period;
  }

  refill(now: number): void {
    const earned = Math.max(now - this.refilledAt, 0) * this.limit;
    this.credit = Math.min(this.credit + earned, this.limit * this.period);
    this.refilledAt = Math.max(now, this.refilledAt);
  }

  /** The wait until it has gained so many tokens. */
  waitFor(tokens: number): number {
    return Math.max(Math.ceil((tokens * this.period - this.credit) / this.limit), 0);
  }

  take(): void {
    this.credit -= this.period;
  }
}
