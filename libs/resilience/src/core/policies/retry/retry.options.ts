import type { ConfigDescription } from '../../engine/description.js';
import { group, option, optionsSpec, type PolicyOptions, type SettingsOf } from '../../engine/options.js';
import { type ErrorMatcher, errorMatchers } from '../../failure/error-filter.js';
import { alias, callback, duration, flag, numberFrom, type Rule, share, wholeNumber } from '../../options/rules.js';
import type { Clock } from '../../time/clock.js';
import type { Duration } from '../../time/duration.js';

export interface RetryBudgetOptions {
  /** Retries allowed for each first attempt of the last 10 s. Default: 0.2. */
  ratio?: number;
  /** Retries allowed whatever the traffic. Default: 10. */
  minPerSecond?: number;
}

export interface RetryOptions extends PolicyOptions {
  /** Default: 3, which makes four calls in all. */
  maxRetries?: number;
  /** `maxRetries`, counting the first call too. */
  maxAttempts?: number;
  /** The first wait. Default: 1 s. */
  delay?: Duration;
  /** Same as `delay`. */
  initialIntervalMs?: Duration;
  /** Each wait is this many times the last. Default: 1. */
  multiplier?: number;
  /** The longest wait. Default: none. */
  maxDelay?: Duration;
  /** Same as `maxDelay`. */
  maxIntervalMs?: Duration;
  /** Spreads the waits, by a duration or by a share such as `'20%'`. Default: 0. */
  jitter?: Duration;
  /** Only these are retried. Default: all but permanent errors and this library's refusals. */
  includes?: readonly ErrorMatcher[];
  /** Same as `includes`. */
  retryableExceptions?: readonly ErrorMatcher[];
  /** These are never retried. */
  excludes?: readonly ErrorMatcher[];
  /** Same as `excludes`. */
  ignoreExceptions?: readonly ErrorMatcher[];
  /**
   * False: the work is an effect, which nothing repeats once it has happened or may have.
   * True: the work checks before it acts, so it is retried even then.
   */
  idempotent?: boolean;
  /** Narrows what is retried further. */
  when?(this: void, error: unknown): boolean;
  /** Retries a call that returned such a value. */
  whenResult?(this: void, value: unknown): boolean;
  /** No retry begins later than this after the call did. Default: none. */
  maxDuration?: Duration;
  /** Caps the retries of all this policy's calls together. Default: none. */
  budget?: RetryBudgetOptions;
  /** Retries even an error that an inner retry gave up on. Default: false. */
  retryExhausted?: boolean;
  /** Draws the jitter, from [0, 1). Default: `Math.random`. */
  random?: () => number;
}

const jitter: Rule<number | `${number}%`> = {
  expected: `a duration such as 100ms, or ${share.expected}`,
  read: (value) => share.read(value) ?? duration.read(value),
};

export const BUDGET_OPTIONS = optionsSpec('Retry budget', {
  ratio: option(numberFrom(0), 'Retries allowed for each first attempt of the last 10 s.', 0.2),
  minPerSecond: option(numberFrom(0), 'Retries allowed each second, whatever the traffic.', 10),
});

export const RETRY_RULES = {
  maxRetries: option(wholeNumber(0), 'Retries after the first call.', 3),
  maxAttempts: option(
    alias('maxRetries', wholeNumber(1), (attempts) => attempts - 1),
    'The same as `max-retries`, but counting the first call too.',
  ),
  delay: option(duration, 'The first wait.', 1000),
  initialIntervalMs: alias('delay', duration),
  multiplier: option(numberFrom(1), 'Each wait is this many times the last.', 1),
  maxDelay: option(duration, 'The longest wait.'),
  maxIntervalMs: alias('maxDelay', duration),
  jitter: option(jitter, 'Spreads the waits. It is 20% where the delay comes from the configuration.', 0),
  includes: option(
    errorMatchers,
    "Only these errors are retried. Unset: all but permanent errors and this library's refusals.",
  ),
  retryableExceptions: alias('includes', errorMatchers),
  excludes: option(errorMatchers, 'These errors are never retried.'),
  ignoreExceptions: alias('excludes', errorMatchers),
  // It has no default: saying true is a promise that leaving it out is not.
  idempotent: option(
    flag,
    'False retries only what cannot have had an effect. True in an instance says that the method checks first.',
  ),
  maxDuration: option(duration, 'No retry begins later than this after the call did.'),
  retryExhausted: option(flag, 'Retries even an error that an inner retry gave up on.', false),
  budget: group(BUDGET_OPTIONS, "Caps the retries of all a policy's calls together. Off unless it is written."),
  when: callback<(error: unknown) => boolean>(),
  whenResult: callback<(value: unknown) => boolean>(),
  random: callback<() => number>(),
};

export const RETRY_OPTIONS = optionsSpec('Retry', RETRY_RULES);

export type RetrySettings = SettingsOf<typeof RETRY_OPTIONS>;

export const RETRY_CONFIG: ConfigDescription = {
  adjust({ defaults, section, decorator, instance }) {
    // A whole fleet shares a configured delay, and would otherwise retry in step.
    const isDelayConfigured = 'delay' in instance || ('delay' in section && !('delay' in decorator));
    // Only a method's own decorator or instance can promise that it checks before it acts.
    const { idempotent, ...withoutPromise } = section;
    return {
      defaults: isDelayConfigured ? { ...defaults, jitter: '20%' } : defaults,
      section: idempotent ? withoutPromise : section,
    };
  },
  whenOff: ({ idempotent, classifiers }) => ({ maxRetries: 0, idempotent, classifiers }),
  // A job around the method must still not repeat it.
  staysWhenOff: ({ idempotent }) => idempotent === false,
};

/** Spring's way to write {@link RetryOptions}. Get one from `RetryPolicy.builder()`. */
export class RetryPolicyBuilder<Built> {
  private readonly given: RetryOptions = {};

  constructor(private readonly create: (options: RetryOptions) => Built) {}

  includes(...errors: ErrorMatcher[]): this {
    return this.options({ includes: [...(this.given.includes ?? []), ...errors] });
  }

  excludes(...errors: ErrorMatcher[]): this {
    return this.options({ excludes: [...(this.given.excludes ?? []), ...errors] });
  }

  maxRetries(maxRetries: number): this {
    return this.options({ maxRetries });
  }

  delay(delay: Duration): this {
    return this.options({ delay });
  }

  multiplier(multiplier: number): this {
    return this.options({ multiplier });
  }

  maxDelay(maxDelay: Duration): this {
    return this.options({ maxDelay });
  }

  jitter(jitter: Duration): this {
    return this.options({ jitter });
  }

  clock(clock: Clock): this {
    return this.options({ clock });
  }

  /** Sets any other options. */
  options(options: RetryOptions): this {
    Object.assign(this.given, options);
    return this;
  }

  build(): Built {
    return this.create(this.given);
  }
}
