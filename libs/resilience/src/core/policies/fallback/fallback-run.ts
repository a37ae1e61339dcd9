import { Attempt } from '../../engine/attempt.js';
import { type Call, mayHaveHappened, type Owner, type RunResult } from '../../engine/call.js';
import type { ExecuteOptions, Work } from '../../engine/context.js';
import type { Policy } from '../../engine/policy.js';
import { type Inner, SequentialRun } from '../../engine/strategy.js';
import type { Classifiers } from '../../failure/classifier.js';
import { describeError } from '../../failure/describe-error.js';
import { markUncertain } from '../../failure/uncertain-errors.js';
import type { AnswerableErrors } from './answerable-errors.js';
import type { FallbackSettings, Handler } from './fallback.options.js';

/** One fallback in one pipeline. */
export interface FallbackLayer {
  readonly policy: Policy & {
    readonly settings: FallbackSettings;
    readonly answerableErrors: AnswerableErrors;
    readonly counts: { success: number; failure: number };
  };
  readonly inner: Inner;
}

/** The call itself and then, if that fails, the handler. */
export class FallbackRun extends SequentialRun {
  /** What the handler stands in for, once it runs. */
  private failure: RunResult | undefined = undefined;

  constructor(
    private readonly layer: FallbackLayer,
    private readonly call: Call,
    private readonly owner: Owner,
    private readonly attempt: number,
  ) {
    super();
  }

  start(): void {
    this.begin(this.layer.inner(this.call, this, this.attempt));
  }

  conclude(result: RunResult): void {
    if (this.failure) this.concludeHandler(result, this.failure);
    else if (this.isAnswerable(result)) this.runHandler(result);
    else this.owner.conclude(result);
  }

  private get classifiers(): Classifiers {
    return this.call.classifiersWith(this.layer.policy.classifiers);
  }

  private isAnswerable({ outcome, value }: RunResult): boolean {
    if (outcome === 'succeeded' || outcome === 'aborted') return false;
    return this.layer.policy.answerableErrors.has(value, this.classifiers);
  }

  /** As an attempt with no guards, so that the handler is aborted with its caller and awaited at shutdown. */
  private runHandler(failure: RunResult): void {
    const { call, layer } = this;
    this.failure = failure;
    call.trace?.note('fallback', { policy: layer.policy.name, error: describeError(failure.value) });

    const work = handlerAsWork(layer.policy.settings.handler, failure.value, call.request!.options);
    this.begin(new Attempt(call, this, this.attempt, [], work));
  }

  private concludeHandler(result: RunResult, failure: RunResult): void {
    const hasAnswered = result.outcome === 'succeeded';
    this.layer.policy.counts[hasAnswered ? 'success' : 'failure']++;
    if (!hasAnswered && mayHaveHappened(failure, this.classifiers)) markUncertain(result.value);
    this.owner.conclude(result);
  }
}

function handlerAsWork(handler: Handler | string, error: unknown, options: ExecuteOptions = {}): Work<unknown> {
  const { self, args = [], asWork } = options;
  const standIn = (): unknown => {
    const method: unknown = typeof handler === 'string' && self ? Reflect.get(self, handler) : handler;
    if (typeof method === 'function') return method.call(self, error, ...args);
    throw new TypeError(`The fallback "${String(handler)}" is no method of the object that was called.`, {
      cause: error,
    });
  };
  return asWork ? asWork(standIn) : standIn;
}
