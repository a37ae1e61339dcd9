import { option, optionsSpec, type PolicyOptions, type SettingsOf } from '../../engine/options.js';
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

const rules = {
  delay: option(positiveDuration, 'How long an attempt runs alone before another is started beside it.'),
  maxHedges: option(wholeNumber(0), 'Further attempts for one call.', 1),
  budget: option(share, 'Hedges allowed, as a share of the calls.', '10%'),
  idempotent: flag,
};

export const HEDGE_OPTIONS = optionsSpec('Hedge', rules, 'delay');

export type HedgeSettings = SettingsOf<typeof HEDGE_OPTIONS>;
