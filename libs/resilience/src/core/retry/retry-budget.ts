import { type Linked, LinkedList } from '../linked-list.js';
import { TimeWindow } from '../sliding-window.js';

const WINDOW_SECONDS = 10;

interface Retry extends Linked<Retry> {
  readonly at: number;
}

/** Keeps retries to a share of the recent traffic, so that an outage cannot multiply the load. */
export class RetryBudget {
  // First attempts are many, so they are counted by the second, which errs towards fewer retries.
  private readonly firstAttempts = new TimeWindow(WINDOW_SECONDS);
  private readonly retries = new LinkedList<Retry>();

  constructor(private readonly settings: { ratio: number; minPerSecond: number }) {}

  recordFirstAttempt(now: number): void {
    this.firstAttempts.record(now, false, false);
  }

  trySpend(now: number): boolean {
    const { retries, firstAttempts, settings } = this;
    while (retries.first && now - retries.first.at >= WINDOW_SECONDS * 1000) retries.remove(retries.first);
    firstAttempts.moveTo(now);
    const allowed = settings.ratio * firstAttempts.calls + WINDOW_SECONDS * settings.minPerSecond;
    if (retries.size + 1 > allowed) return false;
    retries.push({ at: now, previous: undefined, next: undefined });
    return true;
  }
}
