import type { Classifiers } from '../../failure/classifier.js';
import { failureOf } from '../../failure/classify.js';
import { ErrorFilter, type ErrorMatcher } from '../../failure/error-filter.js';

export interface RetryableErrorSettings {
  readonly includes?: readonly ErrorMatcher[] | undefined;
  readonly excludes?: readonly ErrorMatcher[] | undefined;
  readonly idempotent?: boolean | undefined;
}

/** Which errors are worth another attempt. */
export class RetryableErrors {
  private readonly includes: ErrorFilter;
  private readonly excludes: ErrorFilter;
  private readonly idempotent: boolean;

  constructor({ includes, excludes, idempotent = true }: RetryableErrorSettings) {
    this.includes = new ErrorFilter(includes);
    this.excludes = new ErrorFilter(excludes);
    this.idempotent = idempotent;
  }

  has(error: unknown, classifiers?: Classifiers): boolean {
    if (this.excludes.matches(error, classifiers)) return false;
    const { kind, mayHaveHappened } = failureOf(error, classifiers);
    if (mayHaveHappened && !this.idempotent) return false;
    if (kind === 'permanent' || kind === 'refusal') return this.includes.names(error);
    return this.includes.isEmpty || this.includes.matches(error, classifiers);
  }
}
