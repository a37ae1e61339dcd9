import type { PolicyOptions } from '../policy.js';
import { alias, duration, wholeNumber } from '../options/rules.js';
import type { Duration } from '../time/duration.js';

export interface ConcurrencyLimitOptions extends PolicyOptions {
  /** Calls that may run at once; 1 makes a lock. Required, in one of its two spellings. */
  limit?: number;
  /** `limit` as text. */
  limitString?: string;
  /** Callers that may wait; 0 refuses instead. Default: 100,000. */
  maxQueue?: number;
  /** A caller who has waited this long is refused. Default: none. */
  maxWait?: Duration;
}

/** @internal */
export const CONCURRENCY_LIMIT_RULES = {
  limit: wholeNumber(1),
  limitString: alias('limit', wholeNumber(1)),
  maxQueue: wholeNumber(0),
  maxWait: duration,
};

/** @internal */
export const CONCURRENCY_LIMIT_DEFAULTS = { maxQueue: 100_000 };

/** @internal */
export const CONCURRENCY_LIMIT = {
  kind: 'concurrencyLimit',
  label: 'Concurrency limit',
  rules: CONCURRENCY_LIMIT_RULES,
  defaults: CONCURRENCY_LIMIT_DEFAULTS,
  required: 'limit',
} as const;
