import type { PolicyOptions } from '../policy.js';
import { positiveDuration } from '../options/rules.js';
import type { Duration } from '../time/duration.js';

export interface TimeLimitOptions extends PolicyOptions {
  /** How long each attempt may take. Time in a queue does not count. */
  duration: Duration;
}

/** @internal */
export const TIME_LIMIT_RULES = { duration: positiveDuration };

/** @internal */
export const TIME_LIMIT = {
  kind: 'timeLimit',
  label: 'Time limit',
  rules: TIME_LIMIT_RULES,
  defaults: {},
  required: 'duration',
} as const;
