import type { Guard } from '../../engine/attempt.js';
import type { KeyState } from '../../engine/keyed-states.js';
import type { Policy } from '../../engine/policy.js';
import { Pacer, type PacerCounts } from './pacer.js';
import type { RateLimitSettings } from './rate-limit.options.js';

/** The tokens of one limit, or of one of its keys. */
export interface Quota extends KeyState {
  /** Meets an attempt at the limit's own place in the order. */
  readonly arrivals: Guard;
  /** Meets it after its last wait. */
  readonly starts: Guard;
  readonly queued: number;
  reconfigure(): void;
}

/** Tokens that only this process draws from. */
export class LocalQuota implements Quota {
  readonly arrivals: Pacer;
  /** Calls that got their tokens one by one can pile up in a later queue, and would leave it all at once. */
  readonly starts: Pacer;

  /** A key may have spent from `common` until now, so it starts with no more than is left there. */
  constructor(policy: Policy, settings: RateLimitSettings, counts: PacerCounts, common?: Quota) {
    this.arrivals = new Pacer(policy, settings, counts);
    this.starts = new Pacer(policy, settings);
    if (!(common instanceof LocalQuota)) return;
    this.arrivals.bucket.levelWith(common.arrivals.bucket);
    this.starts.bucket.levelWith(common.starts.bucket);
  }

  get queued(): number {
    return this.arrivals.queued + this.starts.queued;
  }

  isIdle(now: number): boolean {
    return this.arrivals.isIdle(now) && this.starts.isIdle(now);
  }

  reconfigure(): void {
    this.arrivals.reconfigure();
    this.starts.reconfigure();
  }
}
