import type { Attempt } from '../call/attempt.js';
import { WaitingLine } from '../call/waiting-line.js';
import { RateLimitExceededError } from '../errors.js';
import { Policy, type SettingsOf } from '../policy.js';
import { RATE_LIMIT, type RateLimitOptions } from './rate-limit.options.js';

/** Paces the calls that this process makes, with a token bucket. Callers wait in the order they came. */
export class RateLimitPolicy extends Policy {
  /** @internal */
  static readonly spec = RATE_LIMIT;
  /** @internal */
  declare readonly settings: SettingsOf<typeof RATE_LIMIT>;
  /** @internal */
  readonly counts = { permitted: 0, refused: 0 };
  /** A token is `period` units of credit, and a millisecond earns `limit`. That keeps whole times exact. */
  private credit = this.settings.limit * this.settings.period;
  private refilledAt = this.clock.now();
  private readonly waiters = new WaitingLine(
    this.clock,
    () => this.refilledAt + this.waitFor(1),
    (waiter) => this.admit(waiter),
  );

  constructor(options: RateLimitOptions) {
    super(RATE_LIMIT, options);
  }

  /** Callers waiting for a token. */
  get queued(): number {
    return this.waiters.size;
  }

  /** @internal */
  enter(attempt: Attempt): Error | void {
    this.refill(attempt.now(this.clock));
    const wait = this.waitFor(this.waiters.size + 1);
    if (wait === 0 && this.waiters.size === 0) return this.takeToken();
    if (wait <= this.settings.maxWait) return attempt.waitIn(this.waiters);
    this.counts.refused++;
    return new RateLimitExceededError(this.name, wait);
  }

  private admit(waiter: Attempt): void {
    this.refill(this.clock.now());
    this.takeToken();
    waiter.resume();
  }

  private refill(now: number): void {
    const { limit, period } = this.settings;
    this.credit = Math.min(this.credit + (now - this.refilledAt) * limit, limit * period);
    this.refilledAt = now;
  }

  private waitFor(tokens: number): number {
    return Math.max(Math.ceil((tokens * this.settings.period - this.credit) / this.settings.limit), 0);
  }

  private takeToken(): void {
    this.credit -= this.settings.period;
    this.counts.permitted++;
  }
}
