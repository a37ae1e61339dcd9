import { KeyedStates } from '../../engine/keyed-states.js';
import type { PolicyParts } from '../../engine/pipeline.js';
import { Policy } from '../../engine/policy.js';
import { LocalQuota, type Quota } from './quota.js';
import { RATE_LIMIT_OPTIONS, type RateLimitOptions, type RateLimitSettings } from './rate-limit.options.js';
import { SharedQuota } from './shared-quota.js';

/** Paces the calls of this process, or of all replicas, with a token bucket. Callers wait in the order they came. */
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
  protected override afterReconfigure(): void {
    for (const quota of this.states.all()) quota.reconfigure();
  }

  private newQuota(key: string | undefined, common: Quota | undefined): Quota {
    const { settings, counts } = this;
    if (settings.shared) return new SharedQuota(this, settings, counts, key);
    return new LocalQuota(this, settings, counts, common);
  }

  private requireStore(): void {
    const { sharedTokens } = this.app;
    if (sharedTokens) return sharedTokens.require(this.name);
    const advice = "Use it through a decorator or an app's ResilienceRegistry.";
    throw new TypeError(`The rate limit "${this.name}" is shared, which takes ResilienceModule. ${advice}`);
  }
}
