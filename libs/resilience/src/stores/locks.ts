import { ConcurrencyLimitPolicy } from '../core/index.js';
import { noAnswer, STORE_TIMEOUT_MS, TICK_MS } from './timeouts.js';

/** Runs one piece of work at a time, in order, as a single connection needs. */
export class Mutex {
  private last: Promise<unknown> = Promise.resolve();

  run<T>(work: () => T | Promise<T>): Promise<T> {
    const result = this.last.then(work);
    this.last = result.catch(() => {});
    return result;
  }
}

/**
 * Lets ten callers at a time use a store. Their timeout runs from the store's last reply, so a long queue does not
 * look like an outage.
 */
export class StoreSemaphore {
  private readonly limit = new ConcurrencyLimitPolicy({ name: 'store', limit: 10, maxQueue: 1_000_000 });
  /** With the time at which each came, oldest first. */
  private readonly callers = new Map<AbortController, number>();
  private timer: NodeJS.Timeout | undefined;
  /** Moves only with the timer's ticks. */
  private now = 0;
  private answeredAt = 0;

  async run<T>(work: () => Promise<T>): Promise<T> {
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
      if (this.now - Math.max(cameAt, this.answeredAt) < STORE_TIMEOUT_MS) return;
      caller.abort(noAnswer(STORE_TIMEOUT_MS));
    }
  }

  private leave(caller: AbortController): void {
    this.callers.delete(caller);
    if (this.callers.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }
}
