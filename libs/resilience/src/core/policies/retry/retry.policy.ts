import type { CallSite } from '../../engine/call.js';
import type { ExecuteOptions, Work } from '../../engine/context.js';
import type { PolicyParts } from '../../engine/pipeline.js';
import { Policy } from '../../engine/policy.js';
import type { Strategy } from '../../engine/strategy.js';
import { RetryRules } from './retry-rules.js';
import { type AttemptCounts, RetryRun } from './retry-run.js';
import { RetryPolicyBuilder } from './retry.builder.js';
import { RETRY_OPTIONS, type RetryOptions, type RetrySettings } from './retry.options.js';

/** Calls again after a failure, with a wait that can grow. When retries run out, the last error is thrown. */
export class RetryPolicy extends Policy {
  /** @internal */
  declare readonly settings: RetrySettings;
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
