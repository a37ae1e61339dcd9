import type { CallSite } from '../../engine/call.js';
import type { ExecuteOptions, Work } from '../../engine/context.js';
import type { PolicyParts } from '../../engine/pipeline.js';
import type { Strategy } from '../../engine/strategy.js';
import type { ErrorMatcher } from '../../failure/error-filter.js';
import type { Clock } from '../../time/clock.js';
import type { Duration } from '../../time/duration.js';
import { RepeatingPolicy } from '../repeats.js';
import { RetryRules } from './retry-rules.js';
import { type AttemptCounts, RetryRun } from './retry-run.js';
import { RETRY_OPTIONS, type RetryOptions, type RetrySettings } from './retry.options.js';

/** Calls again after a failure, with a wait that can grow. When retries run out, the last error is thrown. */
export class RetryPolicy extends RepeatingPolicy {
  /** @internal */
  declare readonly settings: RetrySettings;
  /** @internal */
  readonly repeat = 'retry';
  private readonly rules = new RetryRules(this.settings);
  private readonly counts = new WeakMap<CallSite, AttemptCounts>();

  static builder(): RetryPolicyBuilder<RetryPolicy> {
    return new RetryPolicyBuilder((options) => new RetryPolicy(options));
  }

  constructor(options: RetryOptions = {}) {
    super(RETRY_OPTIONS, options);
  }

  /** @internal */
  override get forbidsRepeats(): boolean {
    return this.settings.idempotent === false;
  }

  /** @internal */
  partsFor(site: CallSite): PolicyParts {
    const counts = { success: 0, retried: 0, exhausted: 0, not_retried: 0 };
    this.counts.set(site, counts);

    const strategy: Strategy = (inner) => {
      const layer = { policy: this, rules: this.rules, counts, inner };
      return (call, owner) => new RetryRun(layer, call, owner);
    };
    return { strategy };
  }

  /** @internal The attempts of one of the pipelines that share this retry. */
  countsIn(site: CallSite): AttemptCounts {
    return this.counts.get(site)!;
  }

  /** @internal */
  protected override afterReconfigure(): void {
    this.rules.reconfigure();
  }
}

/** Retries a block of code, under the name that Spring gives it. */
export class RetryTemplate {
  private readonly policy: RetryPolicy;

  constructor(policy: RetryPolicy | RetryOptions = {}) {
    this.policy = policy instanceof RetryPolicy ? policy : new RetryPolicy(policy);
  }

  invoke<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    return this.policy.execute(work, options);
  }
}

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
