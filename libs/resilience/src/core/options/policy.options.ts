import type { ResilienceListener } from '../events.js';
import type { Clock } from '../time/clock.js';
import { callback, type Rule, text } from './rules.js';

/** What every policy and pipeline takes. */
export interface PolicyOptions {
  /** Shown in errors and events. */
  name?: string;
  /** Default: the system's monotonic clock. */
  clock?: Clock;
  /** Hears of failed attempts and changes of state. What it throws never reaches a call. */
  onEvent?: ResilienceListener;
}

const clock: Rule<Clock> = {
  expected: 'a clock, with now() and setTimer()',
  read(value) {
    const { now, setTimer } = Object(value) as Partial<Clock>;
    return typeof now === 'function' && typeof setTimer === 'function' ? (value as Clock) : undefined;
  },
};

export const POLICY_RULES = { name: text, clock, onEvent: callback<ResilienceListener>() };
