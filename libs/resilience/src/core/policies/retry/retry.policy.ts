import { setImmediate } from 'node:timers';
import { askPredicate } from '../../call-safely.js';
import type { Call, Done, ExecuteOptions, PipelineInfo, Result, Work } from '../../engine/call.js';
import { callerOf } from '../../engine/caller.js';
import { describePolicy } from '../../engine/description.js';
import { Effect, Effects } from '../../engine/effects.js';
import type { Next, PolicyParts } from '../../engine/pipeline.js';
import { expectEffect, type Scope } from '../../engine/scope.js';
import { causeOf } from '../../failure/causes.js';
import { failureOf } from '../../failure/classify.js';
import { describeError } from '../../failure/describe-error.js';
import { isSelected } from '../../failure/error-filter.js';
import { asksForNoRetry, retryAfterOf } from '../../failure/retry-after.js';
import { markUncertain } from '../../failure/uncertain-errors.js';
import type { Timer } from '../../time/clock.js';
import { NestedEffectEvent, RepeatingPolicy, SentKeys, stoppedSeries } from '../repeats.js';
import { waitAfter, worstCaseOf } from './backoff.js';
import { innerRetryGaveUp, markExhausted } from './exhausted.js';
import { releaseBody } from './release.js';
import { RetryBudget } from './retry-budget.js';
import { MethodRetryEvent } from './retry.events.js';
import {
  RETRY_CONFIG,
  RETRY_OPTIONS,
  type RetryOptions,
  RetryPolicyBuilder,
  type RetrySettings,
} from './retry.options.js';

type AttemptCounts = { success: number; retried: number; exhausted: number; not_retried: number };

/** Calls again after a failure, with a wait that can grow. When retries run out, the last error is thrown. */
export class RetryPolicy extends RepeatingPolicy {
  /** @internal */
  declare readonly settings: RetrySettings;
  /** @internal */
  readonly repeat = 'retry';
  /** @internal */
  budget = this.settings.budget && new RetryBudget(this.settings.budget);
  /** @internal For each of the pipelines that share this retry. */
  readonly counts = new WeakMap<PipelineInfo, AttemptCounts>();

  static builder(): RetryPolicyBuilder<RetryPolicy> {
    return new RetryPolicyBuilder((options) => new RetryPolicy(options));
  }

  constructor(options: RetryOptions = {}) {
    super(RETRY_OPTIONS, options);
  }

  /** @internal Each of its attempts is an effect. */
  get isMarked(): boolean {
    return this.settings.idempotent === false;
  }

  /** @internal */
  partsFor(pipeline: PipelineInfo): PolicyParts {
    const counts = { success: 0, retried: 0, exhausted: 0, not_retried: 0 };
    this.counts.set(pipeline, counts);
    return { around: (next) => (call, done) => new RetryLoop(this, counts, call, next, done).start() };
  }

  /** @internal A budget that stays remembers what has been spent. */
  protected override afterReconfigure(): void {
    const { budget } = this.settings;
    if (budget && this.budget) this.budget.reconfigure(budget);
    else this.budget = budget && new RetryBudget(budget);
  }
}

/** Retries a block of code, under the name that Spring gives it. */
export class RetryTemplate {
  private readonly policy: RetryPolicy;

  constructor(policy: RetryPolicy | RetryOptions = {}) {
    this.policy = policy instanceof RetryPolicy ? policy : new RetryPolicy(policy);
  }

  invoke<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    return this.policy.execute(work, options);
  }
}

/** The attempts of one call, and the sleeps between them. */
class RetryLoop {
  private attempt = 0;
  private startedAt = 0;
  private stopExpecting: (() => void) | undefined = undefined;
  private sentKeys: SentKeys | undefined = undefined;
  /** What the attempts that were retried add to the error that ends the call. */
  private isUncertain = false;
  private lastRealFailure: unknown = undefined;
  private hasRepeatedEffect = false;

  constructor(
    private readonly policy: RetryPolicy,
    private readonly counts: AttemptCounts,
    private readonly call: Call,
    private readonly next: Next,
    private readonly done: Done,
  ) {}

  start(): void {
    const { call, policy } = this;
    this.startedAt = call.now(policy.clock);
    call.retry = this;
    call.mayRetry = policy.settings.maxRetries > 0;
    if (policy.isMarked) this.stopExpecting = expectEffect(call.origin);
    this.tryAgain();
  }

  admit(effect: Effect, scope: Scope): void {
    if (!effect.keyed || this.policy.ignoresEffects) return;
    this.sentKeys ??= new SentKeys(this.policy, this.call);
    this.sentKeys.admit(effect, scope);
  }

  private tryAgain(): void {
    const { call } = this;
    call.attemptNumber = ++this.attempt;
    if (this.policy.isMarked) call.effect = new Effect(call.pipeline.name, 'marked');
    this.next(call, this.afterAttempt.bind(this));
  }

  private afterAttempt(result: Result): void {
    const { call, policy } = this;
    const { whenResult } = policy.settings;
    if (this.attempt === 1) policy.budget?.recordFirstAttempt(call.now(policy.clock));

    const isSuccess = result.outcome === 'succeeded' && !(whenResult && askPredicate(whenResult, result.value));
    if (!isSuccess) return this.afterFailure(result);
    this.counts.success++;
    call.effect?.end('done');
    call.effect = undefined;
    this.finish(result);
  }

  private afterFailure(result: Result): void {
    const mayRetry = this.isWorthRetrying(result) && this.isSafeToRetry(result);
    this.endFailedEffect(result);

    const waitMs = mayRetry ? this.nextWait(result) : undefined;
    if (waitMs !== undefined) return this.retry(result, waitMs);

    this.counts[mayRetry ? 'exhausted' : 'not_retried']++;
    if ((mayRetry && this.attempt > 1) || asksForNoRetry(result.value)) markExhausted(this.call.origin, result.value);
    if (result.outcome !== 'aborted') this.reportFailure(result, undefined);
    this.giveUp(result);
  }

  private isWorthRetrying({ outcome, value, scope }: Result): boolean {
    const { settings, classifiers } = this.policy;
    if (outcome === 'aborted') return false;
    // `whenResult` has asked for another try.
    if (outcome === 'succeeded') return true;

    const selector = { classifiers: this.call.classifiersWith(classifiers), method: this.call.pipeline.name };
    if (!isSelected(value, settings, selector)) return false;
    if (!settings.retryExhausted && (innerRetryGaveUp(scope, value) || asksForNoRetry(value))) return false;
    return !settings.when || askPredicate(settings.when, value);
  }

  private isSafeToRetry({ value, scope }: Result): boolean {
    const { call, policy } = this;
    if (call.options.input?.isSpent) return false;

    const nested = policy.ignoresEffects ? undefined : call.effects?.unrepeatable;
    if (nested && this.attempt <= policy.settings.maxRetries) policy.reportStop(call, nested);
    if (nested) return false;

    const hasBegunMarkedWork = call.effect !== undefined && scope !== undefined;
    if (!hasBegunMarkedWork) return true;
    return !call.effects?.any && !failureOf(value, call.classifiersWith(policy.classifiers)).mayHaveHappened;
  }

  /** An effect with a done or uncertain one inside it is so too, whatever error ends it. */
  private endFailedEffect(result: Result): void {
    const { call } = this;
    const { effect } = call;
    if (!effect) return;
    call.effect = undefined;

    const inside = call.effects?.any;
    if (!inside && !this.policy.leavesDoubt(result, call)) return effect.end('none');
    markUncertain(result.value);
    // So that a fallback of this very call sees it.
    (call.effects ??= new Effects()).add(effect);
    effect.end(inside?.state === 'done' ? 'done' : 'uncertain');
  }

  /** Undefined when the attempts, the time or the budget have run out, the caller has left, or the app is shutting down. */
  private nextWait({ value }: Result): number | undefined {
    const { call, policy } = this;
    if (call.pipeline.tracker?.isWindingDown || this.attempt > policy.settings.maxRetries) return undefined;

    const now = call.now(policy.clock);
    const asked = retryAfterOf(value, call.classifiersWith(policy.classifiers));
    const wait = waitAfter(policy.settings, this.attempt, now - this.startedAt, asked);
    if (wait === undefined || callerOf(call.origin)?.drops('retry', wait)) return undefined;
    return policy.budget?.trySpend(now) === false ? undefined : wait;
  }

  private retry(failed: Result, delayMs: number): void {
    const { call, policy, attempt } = this;
    this.counts.retried++;
    if (policy.ignoresEffects) this.reportRepeatedSuccess();
    policy.supersede(failed.scope);

    this.isUncertain ||= policy.leavesDoubt(failed, call);
    if (!isRefusal(failed.value)) this.lastRealFailure = failed.value;

    this.reportFailure(failed, delayMs);
    call.trace?.note('retry', { policy: policy.name, attempt, delayMs, error: describeError(failed.value) });
    this.sleep(failed, delayMs);
  }

  /** An abort ends the call with its reason. A shutdown, or a caller who leaves, ends it with the failure. */
  private sleep(failed: Result, delayMs: number): void {
    const { call } = this;
    const { tracker } = call.pipeline;
    let timer: Timer | undefined;
    let isAwake = false;

    const wake = call.afterWait((ending?: Result) => {
      if (isAwake) return;
      isAwake = true;
      timer?.cancel();
      stopWatchingCaller?.();
      // Looked up anew: a retry that has outlived its request's handler has no caller any more.
      if (ending?.outcome !== 'aborted' && callerOf(call.origin)?.drops('retry')) return this.giveUp(failed);
      if (ending !== failed) releaseBody(failed.value);
      if (ending) this.giveUp(ending);
      else this.tryAgain();
    });
    const windDown = (): void => wake(failed);
    const stopWatchingCaller = callerOf(call.origin)?.onDeparture(windDown);
    call.waitFor({ abort: (value) => wake({ outcome: 'aborted', value }), windDown });

    if (isAwake) return;
    if (tracker?.isWindingDown) windDown();
    // Not on the clock, which in a test may stand still.
    else if (call.options.skipsWaits) setImmediate(wake);
    else timer = this.policy.clock.setTimer(() => wake(), tracker?.skipsSleeps ? 0 : delayMs);
  }

  private giveUp(result: Result): void {
    const error = result.value;
    if (this.isUncertain || this.call.holdsEffect) markUncertain(error);
    // Nothing would compare the keys of what the last attempt left running with the earlier ones.
    if (this.sentKeys && this.attempt > 1) result.scope?.supersede();

    const lacksCause = this.lastRealFailure !== undefined && isRefusal(error) && causeOf(error) === undefined;
    // As `new Error(message, { cause })` defines it. A frozen error is left as it is.
    const cause = { value: this.lastRealFailure, writable: true, configurable: true };
    if (lacksCause) Reflect.defineProperty(error as object, 'cause', cause);
    this.finish(result);
  }

  private finish(result: Result): void {
    this.stopExpecting?.();
    this.done(result);
  }

  private reportFailure({ value }: Result, waitMs: number | undefined): void {
    const { pipeline } = this.call;
    this.policy.publish(new MethodRetryEvent(pipeline.name, this.attempt, value, waitMs), pipeline);
  }

  private reportRepeatedSuccess(): void {
    const { pipeline, effects } = this.call;
    const effect = effects?.unrepeatable;
    if (effect?.state !== 'done' || this.hasRepeatedEffect) return;
    this.hasRepeatedEffect = true;
    this.policy.publish(new NestedEffectEvent(pipeline.name, effect.name, 'succeeded', true), pipeline);
  }
}

function isRefusal(error: unknown): boolean {
  return failureOf(error).kind === 'refusal';
}

export const RETRY = describePolicy({
  kind: 'retry',
  type: RetryPolicy,
  options: RETRY_OPTIONS,
  decorator: {
    name: '@Retryable',
    objectTo: ({ whenResult }, { isObservable }) =>
      whenResult && isObservable ? 'returns an Observable, whose values whenResult cannot hold back' : undefined,
  },
  config: RETRY_CONFIG,
  series: [
    {
      name: 'retry_attempts_total',
      help: 'Attempts, the first too.',
      byMethodAndOutcome: ({ counts }, method) => counts.get(method)!,
    },
    stoppedSeries('retry'),
  ],
  worstCase: ({ settings }, attempt) => worstCaseOf(settings, attempt),
});
