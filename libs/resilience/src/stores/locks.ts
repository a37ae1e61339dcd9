import { ConcurrencyLimitPolicy, detached } from '../core/index.js';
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
 * Lets a few callers at a time use a store. Their timeout runs from the store's last reply, so a long queue does not
 * look like an outage.
 */
export class StoreSemaphore {
  private readonly limit: ConcurrencyLimitPolicy;
  private readonly callers = new Map<AbortController, { cameAt: number; timeoutMs: number }>();
  private timer: NodeJS.Timeout | undefined;
  /** Moves only with the timer's ticks. */
  private now = 0;
  private answeredAt = 0;

  constructor(
    limit = 10,
    private readonly tickMs = TICK_MS,
  ) {
    this.limit = new ConcurrencyLimitPolicy({ name: 'store', limit, maxQueue: 1_000_000 });
  }

  /** Detached, since the deadline or the abort of a call around it must not cut a write short. */
  async run<T>(work: () => Promise<T>, timeoutMs = STORE_TIMEOUT_MS): Promise<T> {
    const caller = new AbortController();
    this.callers.set(caller, { cameAt: this.now, timeoutMs });
    this.timer ??= detached(() => setInterval(() => this.tick(), this.tickMs));
    try {
      const result = await detached(() => this.limit.alone.run(work, { signal: caller.signal }));
      this.answeredAt = this.now;
      return result;
    } finally {
      this.leave(caller);
    }
  }

  private leave(caller: AbortController): void {
    this.callers.delete(caller);
    if (this.callers.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }

  private tick(): void {
    this.now += this.tickMs;
    for (const [caller, { cameAt, timeoutMs }] of this.callers) {
      if (this.now - Math.max(cameAt, this.answeredAt) >= timeoutMs) caller.abort(noAnswer(timeoutMs));
    }
  }
}
