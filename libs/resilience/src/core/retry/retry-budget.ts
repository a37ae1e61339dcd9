import { readOptions } from '../options/read-options.js';
import { SlidingWindow } from '../sliding-window.js';
import { BUDGET_DEFAULTS, BUDGET_RULES, type RetryBudgetOptions } from './retry.options.js';

const WINDOW_SECONDS = 10;

/** Keeps retries to a share of the recent traffic, so that an outage cannot multiply the load. */
export class RetryBudget {
  /** First attempts are many, so they are counted by the second, which errs towards fewer retries. */
  readonly firstAttempts = new SlidingWindow('seconds', WINDOW_SECONDS);
  /** The times of the retries; those before `expired` no longer count. */
  private readonly retries: number[] = [];
  private expired = 0;
  private readonly settings: typeof BUDGET_DEFAULTS;

  constructor(options: RetryBudgetOptions) {
    this.settings = { ...BUDGET_DEFAULTS, ...readOptions('Retry budget', BUDGET_RULES, options) };
  }

  trySpend(now: number): boolean {
    const { retries, firstAttempts, settings } = this;
    while (now - (retries[this.expired] ?? now) >= WINDOW_SECONDS * 1000) this.expired++;
    if (this.expired > retries.length / 2) this.expired -= retries.splice(0, this.expired).length;
    firstAttempts.moveTo(now);
    const allowed = settings.ratio * firstAttempts.calls + WINDOW_SECONDS * settings.minPerSecond;
    if (retries.length - this.expired + 1 > allowed) return false;
    retries.push(now);
    return true;
  }
}
