import { KEY_DEFAULTS, KEY_RULES, type KeyOptions } from '../../engine/keys.js';
import type { PolicyOptions, SettingsOf } from '../../engine/policy.js';
import { readOptions } from '../../options/read-options.js';
import { alias, duration, objectWhere, wholeNumber } from '../../options/rules.js';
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

export const ADAPTIVE_OPTIONS = {
  label: 'Adaptive limit',
  rules: { min: wholeNumber(1), max: wholeNumber(1) },
  defaults: { min: 1, max: 1000 },
};

/** What a config file can say, `adaptive` aside. */
export const CONCURRENCY_LIMIT_RULES = {
  limit: wholeNumber(1),
  limitString: alias('limit', wholeNumber(1)),
  maxQueue: wholeNumber(0),
  maxWait: duration,
  ...KEY_RULES,
};

export const CONCURRENCY_LIMIT_OPTIONS = {
  label: 'Concurrency limit',
  rules: { ...CONCURRENCY_LIMIT_RULES, adaptive: objectWhere<AdaptiveOptions>('an object with min and max') },
  defaults: { maxQueue: 100_000, ...KEY_DEFAULTS },
  required: 'limit',
} as const;

export type ConcurrencyLimitSettings = SettingsOf<typeof CONCURRENCY_LIMIT_OPTIONS>;

/** Undefined for a limit that is fixed. */
export function boundsOf(name: string, { adaptive, perKey }: ConcurrencyLimitSettings): Bounds | undefined {
  if (!adaptive) return undefined;
  const owner = `${CONCURRENCY_LIMIT_OPTIONS.label} "${name}"`;
  if (perKey) throw new TypeError(`${owner} cannot be adaptive and hold for each key.`);

  const { label, rules, defaults } = ADAPTIVE_OPTIONS;
  const { min, max } = { ...defaults, ...readOptions(label, rules, adaptive) };
  if (min > max) throw new TypeError(`${owner}: adaptive.min (${min}) is above adaptive.max (${max}).`);
  return { min, max };
}
