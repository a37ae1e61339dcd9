import type { PolicyOptions, SettingsOf } from '../../engine/policy.js';
import { positiveDuration, share, wholeNumber } from '../../options/rules.js';
import type { Duration } from '../../time/duration.js';

export interface HedgeOptions extends PolicyOptions {
  /** How long an attempt runs alone before another is started beside it. */
  delay: Duration;
  /** Further attempts for one call. Default: 1. */
  maxHedges?: number;
  /** Hedges allowed, as a share of the calls. Default: `'10%'`. */
  budget?: string;
}

export const HEDGE_OPTIONS = {
  label: 'Hedge',
  rules: { delay: positiveDuration, maxHedges: wholeNumber(0), budget: share },
  defaults: { maxHedges: 1, budget: '10%' },
  required: 'delay',
} as const;

export type HedgeSettings = SettingsOf<typeof HEDGE_OPTIONS>;
