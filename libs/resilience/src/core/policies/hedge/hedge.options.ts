import type { PolicyOptions, SettingsOf } from '../../engine/policy.js';
import { flag, positiveDuration, share, wholeNumber } from '../../options/rules.js';
import type { Duration } from '../../time/duration.js';

export interface HedgeOptions extends PolicyOptions {
  /** How long an attempt runs alone before another is started beside it. */
  delay: Duration;
  /** Further attempts for one call. Default: 1. */
  maxHedges?: number;
  /** Hedges allowed, as a share of the calls. Default: `'10%'`. */
  budget?: string;
  /** The work checks before it acts, so it is hedged even when an effect in it has happened or may have. */
  idempotent?: boolean;
}

/** What a config file can say. */
export const HEDGE_RULES = { delay: positiveDuration, maxHedges: wholeNumber(0), budget: share };

export const HEDGE_OPTIONS = {
  label: 'Hedge',
  rules: { ...HEDGE_RULES, idempotent: flag },
  defaults: { maxHedges: 1, budget: '10%' },
  required: 'delay',
} as const;

export type HedgeSettings = SettingsOf<typeof HEDGE_OPTIONS>;
