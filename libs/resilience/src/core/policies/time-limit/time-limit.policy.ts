import type { Attempt } from '../../engine/attempt.js';
import type { PolicyParts } from '../../engine/pipeline.js';
import { PolicyError } from '../../engine/policy.error.js';
import { describePolicy } from '../../engine/description.js';
import { option, optionsSpec, type PolicyOptions, type SettingsOf } from '../../engine/options.js';
import { Policy } from '../../engine/policy.js';
import { WaitQueue } from '../../engine/wait-queue.js';
import { positiveDuration } from '../../options/rules.js';
import { type Duration, formatDuration } from '../../time/duration.js';

export interface TimeLimitOptions extends PolicyOptions {
  /** How long each attempt may take. Time in a queue does not count. */
  duration: Duration;
}

/** The duration of a time limit that is turned off. */
const NO_LIMIT = Number.MAX_SAFE_INTEGER;

const rules = { duration: option(positiveDuration, 'How long each attempt may take.') };

const OPTIONS = optionsSpec('Time limit', rules, 'duration');

/** An attempt took too long. Its work may still be running. */
export class TimeLimitExceededError extends PolicyError {
  constructor(
    policy: string,
    readonly durationMs: number,
  ) {
    super('TimeLimitExceededError', policy, `Time limit "${policy}" expired after ${formatDuration(durationMs)}.`);
  }
}

/** Fails an attempt that takes too long, and aborts that attempt's signal. */
export class TimeLimitPolicy extends Policy {
  /** @internal */
  declare readonly settings: SettingsOf<typeof OPTIONS>;
  /** @internal */
  exceeded = 0;
  private readonly running = new WaitQueue(this.clock, {
    dueAt: ({ since }) => since + this.settings.duration,
    onDue: ({ attempt }) => this.expire(attempt),
  });

  constructor(options: TimeLimitOptions) {
    super(OPTIONS, options);
  }

  /** @internal */
  partsFor(): PolicyParts {
    return { guard: this };
  }

  /** @internal */
  enter(attempt: Attempt): void {
    const { call } = attempt;
    const { duration } = this.settings;
    if (duration < NO_LIMIT) attempt.expiresAt = call.now(call.pipeline.clock) + duration;
    this.running.add(attempt);
  }

  /** @internal */
  protected override afterReconfigure(): void {
    this.running.rearm();
  }

  private expire(attempt: Attempt): void {
    this.exceeded++;
    attempt.fail(new TimeLimitExceededError(this.name, this.settings.duration));
  }
}

export const TIME_LIMIT = describePolicy({
  kind: 'timeLimit',
  type: TimeLimitPolicy,
  options: OPTIONS,
  decorator: { name: '@TimeLimit', shorthand: 'duration' },
  config: { whenOff: () => ({ duration: NO_LIMIT }) },
  series: [
    { name: 'time_limit_exceeded_total', help: 'Attempts that ran out of time.', value: ({ exceeded }) => exceeded },
  ],
  worstCase: ({ settings }, inner) => ({ ...inner, timeLimit: settings.duration, longest: settings.duration }),
});
