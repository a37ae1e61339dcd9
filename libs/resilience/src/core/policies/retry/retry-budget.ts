import { readOptions } from '../../options/read-options.js';
import { SlidingWindow } from '../../sliding-window.js';
import { BUDGET_OPTIONS, type RetryBudgetOptions } from './retry.options.js';

type BudgetSettings = typeof BUDGET_OPTIONS.defaults;

const WINDOW_SECONDS = 10;

/** Keeps retries to a share of the recent traffic, so that an outage cannot multiply the load. */
export class RetryBudget {
  /** First attempts are many, so they are counted by the second, which errs towards fewer retries. */
  private readonly firstAttempts = new SlidingWindow('seconds', WINDOW_SECONDS);
  /** The times of the retries. The first `expired` of them no longer count. */
  private readonly retries: number[] = [];
  private expired = 0;
  private settings: BudgetSettings;

  constructor(options: RetryBudgetOptions) {
    this.settings = readBudget(options);
  }

  reconfigure(options: RetryBudgetOptions): void {
    this.settings = readBudget(options);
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

function readBudget(options: RetryBudgetOptions): BudgetSettings {
  const { label, rules, defaults } = BUDGET_OPTIONS;
  return { ...defaults, ...readOptions(label, rules, options) };
}
