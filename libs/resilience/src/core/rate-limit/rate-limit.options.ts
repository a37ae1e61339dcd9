import type { PolicyOptions } from '../policy.js';
import { duration, positiveDuration, wholeNumber } from '../options/rules.js';
import type { Duration } from '../time/duration.js';

export interface RateLimitOptions extends PolicyOptions {
  /** Calls in each period, and the size of the first burst. */
  limit: number;
  /** Default: 1 s. */
  period?: Duration;
  /** A caller who would wait longer is refused at once. Default: 5 s. */
  maxWait?: Duration;
}

/** @internal */
export const RATE_LIMIT_RULES = { limit: wholeNumber(1, 1_000_000_000), period: positiveDuration, maxWait: duration };

/** @internal */
export const RATE_LIMIT_DEFAULTS = { period: 1000, maxWait: 5000 };

/** @internal */
export const RATE_LIMIT = {
  kind: 'rateLimit',
  label: 'Rate limit',
  rules: RATE_LIMIT_RULES,
  defaults: RATE_LIMIT_DEFAULTS,
  required: 'limit',
} as const;
