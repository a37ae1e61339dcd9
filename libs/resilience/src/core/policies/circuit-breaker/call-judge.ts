import type { Result } from '../../engine/permit.js';
import { propertyOf } from '../../failure/causes.js';
import type { Classifiers } from '../../failure/classifier.js';
import { failureOf } from '../../failure/classify.js';
import { ErrorFilter } from '../../failure/error-filter.js';
import type { CircuitBreakerSettings } from './circuit-breaker.options.js';

export type Judgement = 'success' | 'failure' | 'ignored';

/** Says what an attempt that did not succeed tells of the dependency's health. */
export class CallJudge {
  private readonly recorded: ErrorFilter;
  private readonly ignored: ErrorFilter;

  constructor({ recordExceptions, ignoreExceptions }: CircuitBreakerSettings) {
    this.recorded = new ErrorFilter(recordExceptions);
    this.ignored = new ErrorFilter(ignoreExceptions);
  }

  judge({ outcome, value: error }: Result, classifiers: Classifiers): Judgement {
    // A caller that gave up says nothing, unless it was an outer time limit that ran out on this dependency.
    if (outcome === 'aborted' && propertyOf(error, 'name') !== 'TimeLimitExceededError') return 'ignored';

    const { kind } = failureOf(error, classifiers);
    if (kind === 'refusal' || this.ignored.matches(error, classifiers)) return 'ignored';

    // The dependency answered, if only to say no.
    const hasAnswered = kind === 'permanent' || kind === 'caller-mistake' || kind === 'in-progress';
    if (hasAnswered) return this.recorded.names(error) ? 'failure' : 'success';
    return this.recorded.isEmpty || this.recorded.matches(error, classifiers) ? 'failure' : 'success';
  }
}
