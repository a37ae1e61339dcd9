import { KEY_DEFAULTS, KEY_RULES, type KeyOptions } from '../../engine/keys.js';
import type { PolicyOptions, SettingsOf } from '../../engine/policy.js';
import { duration, flag, positiveDuration, wholeNumber } from '../../options/rules.js';
import type { Duration } from '../../time/duration.js';

export interface RateLimitOptions extends PolicyOptions, KeyOptions {
  /** The most calls that start in any period. They may all start at once. */
  limit: number;
  /** Default: 1 s. */
  period?: Duration;
  /** Makes it a token bucket of this size, which allows `limit + burst` in a period; 1 spaces calls evenly. */
  burst?: number;
  /** A caller who would wait longer is refused at once. Default: 5 s. */
  maxWait?: Duration;
  /** Holds across all replicas, through `resilience.shared-limits.url`. Default: false. */
  shared?: boolean;
}

export const MOST_TOKENS = 1_000_000_000;

export const RATE_LIMIT_OPTIONS = {
  label: 'Rate limit',
  rules: {
    limit: wholeNumber(1, MOST_TOKENS),
    period: positiveDuration,
    burst: wholeNumber(1, MOST_TOKENS),
    maxWait: duration,
    shared: flag,
    ...KEY_RULES,
  },
  defaults: { period: 1000, maxWait: 5000, ...KEY_DEFAULTS },
  required: 'limit',
} as const;

export type RateLimitSettings = SettingsOf<typeof RATE_LIMIT_OPTIONS>;
