import { KEY_RULES, type KeyOptions } from '../../engine/keys.js';
import { option, optionsSpec, type PolicyOptions, type SettingsOf } from '../../engine/options.js';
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

const rules = {
  limit: option(wholeNumber(1, MOST_TOKENS), 'The most calls that start in any period.'),
  period: option(positiveDuration, 'The time in which `limit` calls are allowed.', 1000),
  burst: option(
    wholeNumber(1, MOST_TOKENS),
    'Makes it a token bucket of this size, which allows `limit + burst` in a period; 1 spaces calls evenly.',
  ),
  maxWait: option(duration, 'A caller who would wait longer is refused at once.', 5000),
  shared: option(flag, 'Holds across all replicas, through `shared-limits.url`.'),
  ...KEY_RULES,
};

export const RATE_LIMIT_OPTIONS = optionsSpec('Rate limit', rules, 'limit');

export type RateLimitSettings = SettingsOf<typeof RATE_LIMIT_OPTIONS>;
