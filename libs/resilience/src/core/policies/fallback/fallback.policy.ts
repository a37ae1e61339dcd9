import { askPredicate } from '../../call-safely.js';
import { Attempt } from '../../engine/attempt.js';
import type { Call, Owner, RunResult } from '../../engine/call.js';
import type { ExecuteOptions, Work } from '../../engine/context.js';
import type { PolicyParts } from '../../engine/pipeline.js';
import { type Inner, leavesDoubt, SequentialRun } from '../../engine/strategy.js';
import type { Classifiers } from '../../failure/classifier.js';
import { describeError } from '../../failure/describe-error.js';
import { ErrorSelection } from '../../failure/error-filter.js';
import { markUncertain } from '../../failure/uncertain-errors.js';
import { RepeatingPolicy } from '../repeats.js';
import { FALLBACK_OPTIONS, type FallbackOptions, type FallbackSettings, type Handler } from './fallback.options.js';

/** Gives the caller a handler's answer in place of an error. */
export class FallbackPolicy extends RepeatingPolicy {
  /** @internal */
  declare readonly settings: FallbackSettings;
  /** @internal */
  readonly repeat = 'fallback';
  /** @internal */
  readonly counts = { success: 0, failure: 0 };
  private errors = new ErrorSelection(this.settings, ['permanent']);

  constructor(options: FallbackOptions) {
    super(FALLBACK_OPTIONS, options);
  }

  /** @internal */
  partsFor(): PolicyParts {
    return { strategy: (inner) => (call, owner, attempt) => new FallbackRun(this, inner, call, owner, attempt) };
  }

  /** @internal */
  answers(error: unknown, classifiers: Classifiers, method: string): boolean {
    const { when } = this.settings;
    if (!this.errors.has(error, classifiers, method)) return false;
    return !when || askPredicate(when, error);
  }

  /** @internal */
  protected override afterReconfigure(): void {
    this.errors = new ErrorSelection(this.settings, ['permanent']);
  }
}

/** The call itself and then, if that fails, the handler. */
class FallbackRun extends SequentialRun {
  /** What the handler stands in for, once it runs. */
  private failure: RunResult | undefined = undefined;

  constructor(
    private readonly policy: FallbackPolicy,
    private readonly inner: Inner,
    private readonly call: Call,
    private readonly owner: Owner,
    private readonly attempt: number,
  ) {
    super();
  }

  start(): void {
    this.call.mayFallBack = !this.policy.ignoresEffects;
    this.begin(this.inner(this.call, this, this.attempt));
  }

  conclude(result: RunResult): void {
    if (this.failure) this.concludeHandler(result, this.failure);
    else if (this.mayAnswer(result)) this.runHandler(result);
    else this.owner.conclude(result);
  }

  private get classifiers(): Classifiers {
    return this.call.classifiersWith(this.policy.classifiers);
  }

  private mayAnswer({ outcome, value }: RunResult): boolean {
    const { call, policy } = this;
    if (outcome === 'succeeded' || outcome === 'aborted') return false;
    if (call.hasSpentInput || !policy.answers(value, this.classifiers, call.site.name)) return false;

    // A key does not help here: the handler may pay through someone who has never seen it.
    const effect = policy.ignoresEffects ? undefined : call.effects?.any;
    if (effect) policy.reportStop(call.site, effect);
    return !effect;
  }

  /** As an attempt with no guards, so that the handler is aborted with its caller and awaited at shutdown. */
  private runHandler(failure: RunResult): void {
    const { call, policy } = this;
    this.failure = failure;
    if (!policy.ignoresEffects) failure.scope?.supersede();
    call.mayRetry = false;
    call.isFallingBack = true;
    call.trace?.note('fallback', { policy: policy.name, error: describeError(failure.value) });

    const work = handlerAsWork(policy.settings.handler, failure.value, call.request!.options);
    this.begin(new Attempt(call, this, this.attempt, [], work));
  }

  private concludeHandler(result: RunResult, failure: RunResult): void {
    const hasAnswered = result.outcome === 'succeeded';
    this.policy.counts[hasAnswered ? 'success' : 'failure']++;
    if (!hasAnswered && leavesDoubt(failure, this.classifiers)) markUncertain(result.value);
    this.owner.conclude(result);
  }
}

function handlerAsWork(handler: Handler | string, error: unknown, options: ExecuteOptions = {}): Work<unknown> {
  const { self, args = [], input, asWork } = options;
  const standIn = (): unknown => {
    const method: unknown = typeof handler === 'string' && self ? Reflect.get(self, handler) : handler;
    if (typeof method === 'function') return method.call(self, error, ...(input?.argsForAttempt() ?? args));
    throw new TypeError(`The fallback "${String(handler)}" is no method of the object that was called.`, {
      cause: error,
    });
  };
  return asWork ? asWork(standIn) : standIn;
}
