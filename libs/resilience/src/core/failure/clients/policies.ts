import { propertyOf } from '../causes.js';
import type { Failure } from '../failure.js';
import { failureTable, maybeDone, noEffect } from './failures.js';

// By name, since a company's own library may bring along another copy of this package.
const BY_NAME = failureTable(
  [noEffect('refusal'), ['CircuitOpenError', 'ConcurrencyLimitExceededError', 'RateLimitExceededError']],
  [maybeDone('timeout'), ['TimeLimitExceededError']],
);

/** The errors of this library's policies, in this process. */
export function recognizePolicyError(error: unknown): Failure | undefined {
  return BY_NAME.get(propertyOf(error, 'name'));
}
