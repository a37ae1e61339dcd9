import type { Attempt } from '../call/attempt.js';
import { propertyOf } from '../failure/causes.js';
import { failureOf } from '../failure/classify.js';
import { ErrorFilter } from '../failure/error-filter.js';
import type { CircuitBreakerOptions } from './circuit-breaker.options.js';

/** Says what an attempt that did not succeed tells of the dependency's health. */
export function callJudge(options: CircuitBreakerOptions): (attempt: Attempt) => 'success' | 'failure' | 'ignored' {
  const recorded = new ErrorFilter(options.recordExceptions);
  const ignored = new ErrorFilter(options.ignoreExceptions);
  return ({ outcome, value }) => {
    // A caller that gave up says nothing, unless it was an outer time limit that ran out on this dependency.
    if (outcome === 'aborted' && propertyOf(value, 'name') !== 'TimeLimitExceededError') return 'ignored';
    const { kind } = failureOf(value);
    if (kind === 'refusal' || ignored.matches(value)) return 'ignored';
    // The dependency answered, if only to say no.
    if (kind === 'permanent' || kind === 'caller-mistake') return recorded.names(value) ? 'failure' : 'success';
    return recorded.isEmpty || recorded.matches(value) ? 'failure' : 'success';
  };
}
