import type { Attempt } from '../../engine/attempt.js';
import { describePolicy } from '../../engine/description.js';
import { KeyedStates, keySeries } from '../../engine/keyed-states.js';
import type { PolicyParts } from '../../engine/pipeline.js';
import { PolicyError } from '../../engine/policy.error.js';
import { Policy } from '../../engine/policy.js';
import { LocalQuota, type Quota } from './quota.js';
import {
  MOST_TOKENS,
  RATE_LIMIT_OPTIONS,
  type RateLimitOptions,
  type RateLimitSettings,
} from './rate-limit.options.js';
import { SharedQuota } from './shared-quota.js';

/** The rate limit refused the call, which was not made. */
export class RateLimitExceededError extends PolicyError {
  constructor(
    policy: string,
    /** How long the call would have waited for its token. */
    readonly retryAfterMs: number,
  ) {
    super('RateLimitExceededError', policy, `Rate limit "${policy}" refused the call: its wait would pass maxWait.`);
  }
}

/** Paces the calls of this process, or of all replicas. Callers wait in the order they came. */
export class RateLimitPolicy extends Policy {
  /** @internal */
  declare readonly settings: RateLimitSettings;
  /** @internal */
  readonly counts = { permitted: 0, refused: 0 };
  /** @internal */
  readonly states: KeyedStates<Quota> = new KeyedStates(this, (key, common) => this.newQuota(key, common));

  constructor(options: RateLimitOptions) {
    super(RATE_LIMIT_OPTIONS, options);
  }

  /** Callers waiting for a token. */
  get queued(): number {
    return this.states.sum(({ queued }) => queued);
  }

  /** @internal */
  partsFor(): PolicyParts {
    if (this.settings.shared) this.requireStore();
    return {
      guard: this.states.guard(({ arrivals }) => arrivals),
      afterWaiting: this.states.guard(({ starts }) => starts),
    };
  }

  /** @internal */
  refuse(attempt: Attempt, waitMs: number): void {
    this.counts.refused++;
    attempt.refuse(new RateLimitExceededError(this.name, Math.ceil(waitMs)));
  }

  /** @internal */
  protected override afterReconfigure(): void {
    for (const quota of this.states.all()) quota.reconfigure();
  }

  private newQuota(key: string | undefined, common: Quota | undefined): Quota {
    return this.settings.shared ? new SharedQuota(this, key) : new LocalQuota(this, common as LocalQuota | undefined);
  }

  private requireStore(): void {
    const { sharedTokens } = this.app;
    if (sharedTokens) return sharedTokens.require(this.name);
    const advice = "Use it through a decorator or an app's ResilienceRegistry.";
    throw new TypeError(`The rate limit "${this.name}" is shared, which takes ResilienceModule. ${advice}`);
  }
}

export const RATE_LIMIT = describePolicy({
  kind: 'rateLimit',
  type: RateLimitPolicy,
  options: RATE_LIMIT_OPTIONS,
  decorator: { name: '@RateLimit' },
  config: { needRestart: ['perKey', 'shared'], whenOff: () => ({ limit: MOST_TOKENS, period: 1 }) },
  series: [
    { name: 'rate_limit_queued', help: 'Callers waiting for a token.', value: ({ queued }) => queued },
    { name: 'rate_limit_permitted_total', help: 'Calls that got a token.', value: ({ counts }) => counts.permitted },
    { name: 'rate_limit_refused_total', help: 'Calls that the limit refused.', value: ({ counts }) => counts.refused },
    ...keySeries('rate_limit'),
  ],
  state: ({ queued }) => ({ queued }),
  worstCase: ({ settings }, inner) => ({
    ...inner,
    longest: settings.maxWait + inner.longest,
    ...(settings.shared && { plus: ['its store'] }),
  }),
});
