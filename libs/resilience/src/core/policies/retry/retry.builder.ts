import type { ErrorMatcher } from '../../failure/error-filter.js';
import type { Clock } from '../../time/clock.js';
import type { Duration } from '../../time/duration.js';
import type { RetryOptions } from './retry.options.js';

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
