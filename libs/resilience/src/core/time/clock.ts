/** A pending callback of a {@link Clock}. */
export interface Timer {
  cancel(): void;
  /** Whether the timer keeps the process alive. A new one does. */
  keepAlive(keep: boolean): void;
}

/** Monotonic time in milliseconds. Tests pass a `ManualClock`. */
export interface Clock {
  now(): number;
  setTimer(callback: () => void, delayMs: number): Timer;
}

const LONGEST_NODE_TIMEOUT = 2 ** 31 - 1;

/** Node's timers overflow past 24 days and can fire a millisecond early, so this one re-arms until it is due. */
class SystemTimer implements Timer {
  private readonly dueAt: number;
  private timeout: NodeJS.Timeout;
  private keeps = true;

  constructor(
    private readonly callback: () => void,
    delayMs: number,
  ) {
    this.dueAt = performance.now() + delayMs;
    this.timeout = this.arm(delayMs);
  }

  cancel(): void {
    clearTimeout(this.timeout);
  }

  keepAlive(keep: boolean): void {
    this.keeps = keep;
    if (keep) this.timeout.ref();
    else this.timeout.unref();
  }

  private arm(delayMs: number): NodeJS.Timeout {
    return setTimeout(() => this.fire(), Math.min(Math.ceil(delayMs), LONGEST_NODE_TIMEOUT));
  }

  private fire(): void {
    const remaining = this.dueAt - performance.now();
    if (remaining <= 0) return this.callback();
    this.timeout = this.arm(remaining);
    this.keepAlive(this.keeps);
  }
}

export const systemClock: Clock = {
  now: () => performance.now(),
  setTimer: (callback, delayMs) => new SystemTimer(callback, Math.max(delayMs, 0)),
};
