import { KEY_DEFAULTS, KEY_RULES, type KeyOptions } from '../../engine/keys.js';
import type { PolicyOptions, SettingsOf } from '../../engine/policy.js';
import { alias, duration, wholeNumber } from '../../options/rules.js';
import type { Duration } from '../../time/duration.js';

export interface ConcurrencyLimitOptions extends PolicyOptions, KeyOptions {
  /** Calls that may run at once; 1 makes a lock. Required, in one of its two spellings. */
  limit?: number;
  /** `limit` as text. */
  limitString?: string;
  /** Callers that may wait; 0 refuses instead. Default: 100,000. */
  maxQueue?: number;
  /** A caller who has waited this long is refused. Default: none. */
  maxWait?: Duration;
}

export const CONCURRENCY_LIMIT_OPTIONS = {
  label: 'Concurrency limit',
  rules: {
    limit: wholeNumber(1),
    limitString: alias('limit', wholeNumber(1)),
    maxQueue: wholeNumber(0),
    maxWait: duration,
    ...KEY_RULES,
  },
  defaults: { maxQueue: 100_000, ...KEY_DEFAULTS },
  required: 'limit',
} as const;

export type ConcurrencyLimitSettings = SettingsOf<typeof CONCURRENCY_LIMIT_OPTIONS>;
