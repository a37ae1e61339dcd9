import { askPredicate } from '../../call-safely.js';
import type { Classifiers } from '../../failure/classifier.js';
import { failureOf } from '../../failure/classify.js';
import { ErrorFilter } from '../../failure/error-filter.js';
import type { FallbackSettings } from './fallback.options.js';

/** Which errors a fallback answers. */
export class AnswerableErrors {
  private readonly includes: ErrorFilter;
  private readonly excludes: ErrorFilter;

  constructor(private readonly settings: FallbackSettings) {
    this.includes = new ErrorFilter(settings.includes);
    this.excludes = new ErrorFilter(settings.excludes);
  }

  has(error: unknown, classifiers: Classifiers): boolean {
    const { when } = this.settings;
    if (this.excludes.matches(error, classifiers)) return false;
    if (!this.isIncluded(error, classifiers)) return false;
    return !when || askPredicate(when, error);
  }

  private isIncluded(error: unknown, classifiers: Classifiers): boolean {
    if (failureOf(error, classifiers).kind === 'permanent') return this.includes.names(error);
    return this.includes.isEmpty || this.includes.matches(error, classifiers);
  }
}
