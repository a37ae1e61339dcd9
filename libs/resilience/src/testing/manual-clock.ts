import { setImmediate } from 'node:timers';
import { inspect } from 'node:util';
import type { Clock, Timer } from '../core/index.js';

interface Scheduled {
  readonly dueAt: number;
  readonly callback: () => void;
  keepsAlive: boolean;
}

/** A clock that starts at 0 and moves only when told to. */
export class ManualClock implements Clock {
  private time = 0;
  /** Soonest first. A new timer is mostly the latest, so its place is sought from the end. */
  private readonly timers: Scheduled[] = [];

  /** The timers that would keep a real process alive. */
  get pendingTimers(): number {
    return this.timers.filter((timer) => timer.keepsAlive).length;
  }

  now(): number {
    return this.time;
  }

  setTimer(callback: () => void, delayMs: number): Timer {
    const timer = { dueAt: this.time + Math.max(delayMs, 0), callback, keepsAlive: true };
    this.timers.splice(this.timers.findLastIndex(({ dueAt }) => dueAt <= timer.dueAt) + 1, 0, timer);
    return {
      cancel: () => {
        const index = this.timers.indexOf(timer);
        if (index >= 0) this.timers.splice(index, 1);
      },
      keepAlive: (keep) => {
        timer.keepsAlive = keep;
      },
    };
  }

  /** Runs the timers that fall due, in order, and lets promises settle before and after each. */
  async advance(ms: number): Promise<void> {
    if (!Number.isFinite(ms) || ms < 0)
      throw new RangeError(`advance() takes milliseconds, 0 or more, not ${inspect(ms)}.`);
    const end = this.time + ms;
    await settle();
    for (let next = this.timers[0]; next && next.dueAt <= end; next = this.timers[0]) {
      this.timers.shift();
      this.time = Math.max(this.time, next.dueAt);
      next.callback();
      await settle();
    }
    this.time = Math.max(this.time, end);
  }
}

function settle(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}
