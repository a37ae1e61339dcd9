import { readSettings, type SettingsOf } from '../../engine/options.js';
import { SlidingWindow } from '../../sliding-window.js';
import { BUDGET_OPTIONS, type RetryBudgetOptions } from './retry.options.js';

const WINDOW_SECONDS = 10;

/** Keeps retries to a share of the recent traffic, so that an outage cannot multiply the load. */
export class RetryBudget {
  /** First attempts are many, so they are counted by the second, which errs towards fewer retries. */
  private readonly firstAttempts = new SlidingWindow('seconds', WINDOW_SECONDS);
  /** The times of the retries. The first `expired` of them no longer count. */
  private readonly retries: number[] = [];
  private expired = 0;
  private settings: SettingsOf<typeof BUDGET_OPTIONS>;

  constructor(options: RetryBudgetOptions) {
    this.settings = readSettings(BUDGET_OPTIONS, options);
  }

  reconfigure(options: RetryBudgetOptions): void {
    this.settings = readSettings(BUDGET_OPTIONS, options);
  }

  recordFirstAttempt(now: number): void {
    this.firstAttempts.record(now);
  }

  trySpend(now: number): boolean {
    this.forgetOldRetries(now);
    this.firstAttempts.moveTo(now);

    const { ratio, minPerSecond } = this.settings;
    const allowed = ratio * this.firstAttempts.calls + WINDOW_SECONDS * minPerSecond;
    const spent = this.retries.length - this.expired;
    if (spent + 1 > allowed) return false;
    this.retries.push(now);
    return true;
  }

  private forgetOldRetries(now: number): void {
    const { retries } = this;
    while (this.expired < retries.length && now - retries[this.expired]! >= WINDOW_SECONDS * 1000) this.expired++;

    // Removing them one by one would move the whole array each time.
    if (this.expired > retries.length / 2) {
      retries.splice(0, this.expired);
      this.expired = 0;
    }
  }
}
