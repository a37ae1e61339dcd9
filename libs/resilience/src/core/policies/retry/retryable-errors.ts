import type { Classifiers } from '../../failure/classifier.js';
import { failureOf } from '../../failure/classify.js';
import { ErrorFilter, type ErrorMatcher } from '../../failure/error-filter.js';

export interface RetryableErrorSettings {
  readonly includes?: readonly ErrorMatcher[] | undefined;
  readonly excludes?: readonly ErrorMatcher[] | undefined;
}

/** Which errors are worth another attempt. */
export class RetryableErrors {
  private readonly includes: ErrorFilter;
  private readonly excludes: ErrorFilter;

  constructor({ includes, excludes }: RetryableErrorSettings) {
    this.includes = new ErrorFilter(includes);
    this.excludes = new ErrorFilter(excludes);
  }

  has(error: unknown, classifiers?: Classifiers): boolean {
    if (this.excludes.matches(error, classifiers)) return false;
    const { kind } = failureOf(error, classifiers);
    if (kind === 'permanent' || kind === 'refusal') return this.includes.names(error);
    return this.includes.isEmpty || this.includes.matches(error, classifiers);
  }
}
