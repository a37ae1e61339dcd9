import type { PolicyParts } from '../../engine/pipeline.js';
import { Policy } from '../../engine/policy.js';
import type { Strategy } from '../../engine/strategy.js';
import { AnswerableErrors } from './answerable-errors.js';
import { FallbackRun } from './fallback-run.js';
import { FALLBACK_OPTIONS, type FallbackOptions, type FallbackSettings } from './fallback.options.js';

/** Gives the caller a handler's answer in place of an error. */
export class FallbackPolicy extends Policy {
  /** @internal */
  declare readonly settings: FallbackSettings;
  /** @internal */
  readonly counts = { success: 0, failure: 0 };
  /** @internal */
  answerableErrors = new AnswerableErrors(this.settings);

  constructor(options: FallbackOptions) {
    super(FALLBACK_OPTIONS, options);
  }

  /** @internal */
  partsFor(): PolicyParts {
    const strategy: Strategy = (inner) => {
      const layer = { policy: this, inner };
      return (call, owner, attempt) => new FallbackRun(layer, call, owner, attempt);
    };
    return { strategy };
  }

  /** @internal */
  protected override afterReconfigure(): void {
    this.answerableErrors = new AnswerableErrors(this.settings);
  }
}
