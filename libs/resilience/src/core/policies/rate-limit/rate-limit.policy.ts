import type { PolicyParts } from '../../engine/policy-parts.js';
import { Policy } from '../../engine/policy.js';
import { Pacer } from './pacer.js';
import { RATE_LIMIT_OPTIONS, type RateLimitOptions, type RateLimitSettings } from './rate-limit.options.js';

/** Paces the calls that this process makes, with a token bucket. Callers wait in the order they came. */
export class RateLimitPolicy extends Policy {
  /** @internal */
  declare readonly settings: RateLimitSettings;
  private readonly arrivals = new Pacer(this, this.settings);
  /** Calls that got their tokens one by one can pile up in a later queue, and would leave it all at once. */
  private readonly starts = new Pacer(this, { ...this.settings, maxWait: Infinity });
  /** @internal */
  readonly counts = this.arrivals.counts;

  constructor(options: RateLimitOptions) {
    super(RATE_LIMIT_OPTIONS, options);
  }

  /** Callers waiting for a token. */
  get queued(): number {
    return this.arrivals.queued + this.starts.queued;
  }

  /** @internal */
  partsFor(): PolicyParts {
    return { guard: this.arrivals, afterWaiting: this.starts };
  }
}
