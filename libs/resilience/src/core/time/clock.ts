import process from 'node:process';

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

/** Cheaper than `performance.now()`, and fake timers replace it too. */
function now(): number {
  const time = process.hrtime();
  return time[0] * 1000 + time[1] / 1e6;
}

/** Node's timers overflow past 24 days and can fire a millisecond early, so this one re-arms until it is due. */
function setTimer(callback: () => void, delayMs: number): Timer {
  const dueAt = now() + delayMs;
  const arm = (ms: number): NodeJS.Timeout =>
    setTimeout(fire, Math.min(Math.max(Math.ceil(ms), 0), LONGEST_NODE_TIMEOUT));
  let timeout = arm(delayMs);
  let keeps = true;

  function fire(): void {
    const remaining = dueAt - now();
    if (remaining <= 0) return callback();
    timeout = arm(remaining);
    keepAlive(keeps);
  }

  function keepAlive(keep: boolean): void {
    keeps = keep;
    if (keep) timeout.ref();
    else timeout.unref();
  }

  return { cancel: () => clearTimeout(timeout), keepAlive };
}

export const systemClock: Clock = { now, setTimer };
