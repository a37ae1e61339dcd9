import type { ResilienceListener } from '../events.js';
import type { Clock } from '../time/clock.js';
import type { Attempt } from './attempt.js';
import type { CallStats } from './call-stats.js';
import type { CallTracker } from './call-tracker.js';
import type { Guard } from './guard.js';

/** A retry's part in a call. */
export interface Retrier {
  /** The wait before the next attempt, or undefined when the call ends with this one. */
  review(attempt: Attempt): number | undefined;
}

/** All that the calls of one pipeline have in common. */
export interface Plan {
  readonly name: string;
  readonly clock: Clock;
  readonly retry: Retrier | undefined;
  /** Outermost first. */
  readonly guards: readonly Guard[];
  readonly stats: CallStats;
  readonly onEvent: ResilienceListener | undefined;
  readonly tracker: CallTracker | undefined;
}
