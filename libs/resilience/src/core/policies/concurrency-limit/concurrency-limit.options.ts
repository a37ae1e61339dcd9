import { KEY_RULES, type KeyOptions } from '../../engine/keys.js';
import { group, option, optionsSpec, type PolicyOptions, readSettings, type SettingsOf } from '../../engine/options.js';
import { alias, duration, wholeNumber } from '../../options/rules.js';
import type { Duration } from '../../time/duration.js';

export interface AdaptiveOptions {
  /** Default: 1. */
  min?: number;
  /** Default: 1,000. */
  max?: number;
}

export type Bounds = Required<AdaptiveOptions>;

export interface ConcurrencyLimitOptions extends PolicyOptions, KeyOptions {
  /** Calls that may run at once; 1 makes a lock. Required, in one of its two spellings. */
  limit?: number;
  /** `limit` as text. */
  limitString?: string;
  /** Callers that may wait; 0 refuses instead. Default: 100,000. */
  maxQueue?: number;
  /** A caller who has waited this long is refused. Default: none. */
  maxWait?: Duration;
  /** Lets the limit find its own value between two bounds, starting from `limit`. Default: off. */
  adaptive?: AdaptiveOptions;
}

const ADAPTIVE_OPTIONS = optionsSpec('Adaptive limit', {
  min: option(wholeNumber(1), 'The limit never falls below this.', 1),
  max: option(wholeNumber(1), 'The limit never rises above this.', 1000),
});

const rules = {
  limit: option(wholeNumber(1), 'Calls that may run at once; 1 makes a lock.'),
  limitString: alias('limit', wholeNumber(1)),
  maxQueue: option(
    wholeNumber(0),
    'Callers that may wait; 0 refuses instead. On a route the default is 1,000.',
    100_000,
  ),
  maxWait: option(duration, 'A caller who has waited this long is refused. On a route the default is 30 s.'),
  ...KEY_RULES,
  adaptive: group(
    ADAPTIVE_OPTIONS,
    'Lets the limit find its own value, starting from `limit`. Off unless it is written.',
  ),
};

export const CONCURRENCY_LIMIT_OPTIONS = optionsSpec('Concurrency limit', rules, 'limit');

export type ConcurrencyLimitSettings = SettingsOf<typeof CONCURRENCY_LIMIT_OPTIONS>;

/** Undefined for a limit that is fixed. */
export function boundsOf(name: string, { adaptive, perKey }: ConcurrencyLimitSettings): Bounds | undefined {
  if (!adaptive) return undefined;
  const owner = `${CONCURRENCY_LIMIT_OPTIONS.label} "${name}"`;
  if (perKey) throw new TypeError(`${owner} cannot be adaptive and hold for each key.`);

  const { min, max } = readSettings(ADAPTIVE_OPTIONS, adaptive);
  if (min > max) throw new TypeError(`${owner}: adaptive.min (${min}) is above adaptive.max (${max}).`);
  return { min, max };
}
