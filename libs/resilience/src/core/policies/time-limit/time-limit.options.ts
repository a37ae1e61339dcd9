import type { PolicyOptions, SettingsOf } from '../../engine/policy.js';
import { positiveDuration } from '../../options/rules.js';
import type { Duration } from '../../time/duration.js';

export interface TimeLimitOptions extends PolicyOptions {
  /** How long each attempt may take. Time in a queue does not count. */
  duration: Duration;
}

export const TIME_LIMIT_OPTIONS = {
  label: 'Time limit',
  rules: { duration: positiveDuration },
  defaults: {},
  required: 'duration',
} as const;

export type TimeLimitSettings = SettingsOf<typeof TIME_LIMIT_OPTIONS>;
