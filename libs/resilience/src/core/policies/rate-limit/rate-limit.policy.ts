import { KeyedStates } from '../../engine/keyed-states.js';
import type { PolicyParts } from '../../engine/policy-parts.js';
import { Policy } from '../../engine/policy.js';
import { Quota } from './quota.js';
import { RATE_LIMIT_OPTIONS, type RateLimitOptions, type RateLimitSettings } from './rate-limit.options.js';

/** Paces the calls that this process makes, with a token bucket. Callers wait in the order they came. */
export class RateLimitPolicy extends Policy {
  /** @internal */
  declare readonly settings: RateLimitSettings;
  /** @internal */
  readonly counts = { permitted: 0, refused: 0 };
  /** @internal */
  readonly states: KeyedStates<Quota> = new KeyedStates(
    this,
    (_key, common) => new Quota(this, this.settings, this.counts, common),
  );

  constructor(options: RateLimitOptions) {
    super(RATE_LIMIT_OPTIONS, options);
  }

  /** Callers waiting for a token. */
  get queued(): number {
    return this.states.sum(({ queued }) => queued);
  }

  /** @internal */
  partsFor(): PolicyParts {
    return {
      guard: this.states.guard(({ arrivals }) => arrivals),
      afterWaiting: this.states.guard(({ starts }) => starts),
    };
  }

  /** @internal */
  protected override afterRetune(): void {
    for (const quota of this.states.all()) quota.retune();
  }
}
