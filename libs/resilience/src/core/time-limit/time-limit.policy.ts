import type { Attempt } from '../call/attempt.js';
import { WaitingLine } from '../call/waiting-line.js';
import { TimeLimitExceededError } from '../errors.js';
import { Policy, type SettingsOf } from '../policy.js';
import { TIME_LIMIT, type TimeLimitOptions } from './time-limit.options.js';

/** Fails an attempt that takes too long, and aborts that attempt's signal. */
export class TimeLimitPolicy extends Policy {
  /** @internal */
  static readonly spec = TIME_LIMIT;
  /** @internal */
  declare readonly settings: SettingsOf<typeof TIME_LIMIT>;
  /** @internal */
  exceeded = 0;
  private readonly running = new WaitingLine(
    this.clock,
    ({ since }) => since + this.settings.duration,
    (attempt) => this.expire(attempt),
  );

  constructor(options: TimeLimitOptions) {
    super(TIME_LIMIT, options);
  }

  /** @internal */
  enter(attempt: Attempt): void {
    this.running.add(attempt);
  }

  private expire(attempt: Attempt): void {
    this.exceeded++;
    attempt.interrupt('failed', new TimeLimitExceededError(this.name, this.settings.duration));
  }
}
