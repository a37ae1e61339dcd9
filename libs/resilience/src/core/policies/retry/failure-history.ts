import { mayHaveHappened, type RunResult } from '../../engine/call.js';
import { causeOf } from '../../failure/causes.js';
import type { Classifiers } from '../../failure/classifier.js';
import { failureOf } from '../../failure/classify.js';
import { markUncertain } from '../../failure/uncertain-errors.js';

/** What the attempts that were retried add to the error that ends their call. */
export class FailureHistory {
  /** A nested call that is not idempotent had succeeded in an attempt that was retried. */
  hasRepeatedEffect = false;
  private isUncertain = false;
  private lastRealFailure: unknown = undefined;

  constructor(private readonly classifiers: Classifiers) {}

  add(result: RunResult): void {
    this.isUncertain ||= mayHaveHappened(result, this.classifiers);
    if (!this.isRefusal(result.value)) this.lastRealFailure = result.value;
  }

  explain(error: unknown): void {
    if (this.isUncertain) markUncertain(error);

    const lacksCause = this.isRefusal(error) && causeOf(error) === undefined;
    if (!lacksCause || this.lastRealFailure === undefined) return;
    // As `new Error(message, { cause })` defines it. A frozen error is left as it is.
    Reflect.defineProperty(error as object, 'cause', {
      value: this.lastRealFailure,
      writable: true,
      configurable: true,
    });
  }

  private isRefusal(error: unknown): boolean {
    return failureOf(error).kind === 'refusal';
  }
}
