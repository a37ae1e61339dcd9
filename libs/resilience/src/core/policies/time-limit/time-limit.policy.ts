import type { GuardedAttempt } from '../../engine/attempt.js';
import type { PolicyParts } from '../../engine/pipeline.js';
import { Policy } from '../../engine/policy.js';
import { WaitingLine } from '../../engine/waiting-line.js';
import { TimeLimitExceededError } from './time-limit.error.js';
import { TIME_LIMIT_OPTIONS, type TimeLimitOptions, type TimeLimitSettings } from './time-limit.options.js';

/** Fails an attempt that takes too long, and aborts that attempt's signal. */
export class TimeLimitPolicy extends Policy {
  /** @internal */
  declare readonly settings: TimeLimitSettings;
  /** @internal */
  exceeded = 0;
  private readonly running = new WaitingLine(this.clock, {
    dueAt: ({ since }) => since + this.settings.duration,
    onDue: ({ attempt }) => this.expire(attempt),
  });

  constructor(options: TimeLimitOptions) {
    super(TIME_LIMIT_OPTIONS, options);
  }

  /** @internal */
  partsFor(): PolicyParts {
    return { guard: this };
  }

  /** @internal */
  enter(attempt: GuardedAttempt): void {
    this.running.add(attempt);
  }

  /** @internal */
  protected override afterReconfigure(): void {
    this.running.rearm();
  }

  private expire(attempt: GuardedAttempt): void {
    this.exceeded++;
    attempt.fail(new TimeLimitExceededError(this.name, this.settings.duration));
  }
}
