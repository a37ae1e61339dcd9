import process from 'node:process';

/** A pending callback of a {@link Clock}. */
export interface Timer {
  cancel(): void;
  /** Whether the timer keeps the process alive. A new one does. */
  keepAlive(keep: boolean): void;
  /** @internal A test's fake timers may have dropped it, or taken over since it was set. */
  mayBeLost?(): boolean;
}

/** Monotonic time in milliseconds. Tests pass a `ManualClock`. */
export interface Clock {
  now(): number;
  setTimer(callback: () => void, delayMs: number): Timer;
}

const LONGEST_NODE_TIMEOUT = 2 ** 31 - 1;

/** Fake timers set `hrtime` back. `offset` makes up for that, in whole milliseconds so that their time stays exact. */
const readings = { latest: 0, offset: 0 };

function now(): number {
  // Cheaper than `performance.now()`, and fake timers replace it too.
  const time = process.hrtime();
  const reading = time[0] * 1000 + time[1] / 1e6;
  if (reading < readings.latest) readings.offset += Math.ceil(readings.latest - reading);
  readings.latest = reading;
  return reading + readings.offset;
}

/** Node's timers overflow past 24 days and can fire a millisecond early, so this one re-arms until it is due. */
class SystemTimer implements Timer {
  private readonly dueAt: number;
  private readonly armedWith = setTimeout;
  /** The fake timers of jest, vitest and sinon all carry their clock. */
  private readonly isFake = 'clock' in setTimeout;
  private timeout: NodeJS.Timeout;
  private keepsAlive = true;

  constructor(
    private readonly callback: () => void,
    delayMs: number,
  ) {
    this.dueAt = now() + delayMs;
    this.timeout = this.arm(delayMs);
  }

  cancel(): void {
    clearTimeout(this.timeout);
  }

  keepAlive(keep: boolean): void {
    this.keepsAlive = keep;
    if (keep) this.timeout.ref();
    else this.timeout.unref();
  }

  mayBeLost(): boolean {
    return this.isFake || this.armedWith !== setTimeout;
  }

  private arm(delayMs: number): NodeJS.Timeout {
    const wholeMs = Math.max(Math.ceil(delayMs), 0);
    return setTimeout(() => this.fire(), Math.min(wholeMs, LONGEST_NODE_TIMEOUT));
  }

  private fire(): void {
    const remaining = this.dueAt - now();
    if (remaining <= 0) return this.callback();
    this.timeout = this.arm(remaining);
    this.keepAlive(this.keepsAlive);
  }
}

export const systemClock: Clock = { now, setTimer: (callback, delayMs) => new SystemTimer(callback, delayMs) };
