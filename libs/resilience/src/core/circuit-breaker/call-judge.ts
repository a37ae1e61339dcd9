import type { Attempt } from '../call/attempt.js';
import { read } from '../failure/causes.js';
import { failureOf } from '../failure/classify.js';
import { ErrorFilter, type ErrorMatcher } from '../failure/error-filter.js';

export type CallResult = 'success' | 'failure' | 'ignored';

/** Says what an attempt tells of the dependency's health. */
export class CallJudge {
  private readonly recorded: ErrorFilter;
  private readonly ignored: ErrorFilter;

  constructor(settings: { recordExceptions?: ErrorMatcher[]; ignoreExceptions?: ErrorMatcher[] }) {
    this.recorded = new ErrorFilter(settings.recordExceptions);
    this.ignored = new ErrorFilter(settings.ignoreExceptions);
  }

  judge({ outcome, value }: Attempt): CallResult {
    if (outcome === 'succeeded') return 'success';
    // A caller that gave up says nothing, unless it was an outer time limit that ran out on this dependency.
    if (outcome === 'aborted' && read(value, 'name') !== 'TimeLimitExceededError') return 'ignored';
    if (this.ignored.matches(value)) return 'ignored';
    const { kind } = failureOf(value);
    if (kind === 'refusal') return 'ignored';
    // The dependency answered, if only to say no.
    if (kind === 'permanent') return this.recorded.names(value) ? 'failure' : 'success';
    return this.recorded.isEmpty || this.recorded.matches(value) ? 'failure' : 'success';
  }
}
