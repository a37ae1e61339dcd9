import { ConcurrencyLimitPolicy } from '../../core/index.js';
import { noAnswer, PATIENCE_MS, TICK_MS } from '../../stores/patience.js';

/**
 * Lets ten callers at a time use the store. A caller fails once it has waited while the store answered nobody for a
 * while, so a burst may take its time but an outage may not.
 */
export class Turns {
  private readonly limit = new ConcurrencyLimitPolicy({ name: 'job-store', limit: 10, maxQueue: 1_000_000 });
  /** With the time at which each came, oldest first. */
  private readonly callers = new Map<AbortController, number>();
  private timer: NodeJS.Timeout | undefined;
  /** Moves only with the timer's ticks. */
  private now = 0;
  private answeredAt = 0;

  async take<T>(work: () => Promise<T>): Promise<T> {
    const caller = new AbortController();
    this.callers.set(caller, this.now);
    this.timer ??= setInterval(() => this.tick(), TICK_MS);
    try {
      const result = await this.limit.execute(work, { signal: caller.signal });
      this.answeredAt = this.now;
      return result;
    } finally {
      this.leave(caller);
    }
  }

  private tick(): void {
    this.now += TICK_MS;
    for (const [caller, cameAt] of this.callers) {
      if (this.now - Math.max(cameAt, this.answeredAt) < PATIENCE_MS) return;
      caller.abort(noAnswer(PATIENCE_MS));
    }
  }

  private leave(caller: AbortController): void {
    this.callers.delete(caller);
    if (this.callers.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }
}
