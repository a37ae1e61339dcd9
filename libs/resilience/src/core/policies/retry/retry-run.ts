import type { Call, Owner, RunResult } from '../../engine/call.js';
import { callerOf } from '../../engine/caller.js';
import { Effect, Effects } from '../../engine/effects.js';
import { expectEffect, type Scope } from '../../engine/scope.js';
import { Sleep, type Waking } from '../../engine/sleep.js';
import { type Inner, leavesDoubt, SequentialRun } from '../../engine/strategy.js';
import { causeOf } from '../../failure/causes.js';
import type { Classifiers } from '../../failure/classifier.js';
import { failureOf } from '../../failure/classify.js';
import { describeError } from '../../failure/describe-error.js';
import { asksForNoRetry } from '../../failure/retry-after.js';
import { markUncertain } from '../../failure/uncertain-errors.js';
import { NestedEffectEvent, type RepeatingPolicy, SentKeys } from '../repeats.js';
import { releaseBody } from './release.js';
import { markExhausted, type RetryRules } from './retry-rules.js';
import { MethodRetryEvent } from './retry.events.js';

export type AttemptCounts = { success: number; retried: number; exhausted: number; not_retried: number };

/** One retry in one pipeline. */
export interface RetryLayer {
  readonly policy: RepeatingPolicy;
  readonly rules: RetryRules;
  readonly counts: AttemptCounts;
  readonly inner: Inner;
}

/** The attempts of one call, and the sleeps between them. */
export class RetryRun extends SequentialRun {
  private attempt = 0;
  private startedAt = 0;
  private stopExpecting: (() => void) | undefined = undefined;
  private sentKeys: SentKeys | undefined = undefined;
  /** What the attempts that were retried add to the error that ends the call. */
  private isUncertain = false;
  private lastRealFailure: unknown = undefined;
  private hasRepeatedEffect = false;

  constructor(
    private readonly layer: RetryLayer,
    private readonly call: Call,
    private readonly owner: Owner,
  ) {
    super();
  }

  start(): void {
    const { call, layer } = this;
    this.startedAt = call.now(layer.policy.clock);
    call.mayRetry = layer.rules.settings.maxRetries > 0;
    if (layer.rules.settings.idempotent === false) this.stopExpecting = expectEffect(call.origin);
    this.tryAgain();
  }

  conclude(result: RunResult): void {
    const { policy, rules, counts } = this.layer;
    if (this.attempt === 1) rules.budget?.recordFirstAttempt(this.call.now(policy.clock));

    if (rules.isSuccess(result)) {
      counts.success++;
      this.call.effect?.end('done');
      this.call.effect = undefined;
      this.finish(result);
    } else {
      this.afterFailure(result);
    }
  }

  override admit(effect: Effect, scope: Scope): void {
    const { policy } = this.layer;
    if (effect.keyed && !policy.ignoresEffects) {
      this.sentKeys ??= new SentKeys(policy, this.call.site);
      this.sentKeys.admit(effect, effect.keyed, scope);
    }
    super.admit(effect, scope);
  }

  private get classifiers(): Classifiers {
    return this.call.classifiersWith(this.layer.policy.classifiers);
  }

  private tryAgain(): void {
    const { call, layer } = this;
    this.attempt++;
    if (layer.rules.settings.idempotent === false) call.effect = new Effect(call.site.name, 'marked');
    this.begin(layer.inner(call, this, this.attempt));
  }

  private afterFailure(result: RunResult): void {
    const { counts } = this.layer;
    const mayRetry = result.outcome !== 'aborted' && this.mayRetry(result);
    this.endFailedEffect(result);

    const waitMs = mayRetry ? this.nextWait(result) : undefined;
    if (waitMs !== undefined) return this.retry(result, waitMs);

    counts[mayRetry ? 'exhausted' : 'not_retried']++;
    if ((mayRetry && this.attempt > 1) || asksForNoRetry(result.value)) markExhausted(this.call.origin, result.value);
    if (result.outcome !== 'aborted') this.reportFailure(result, undefined);
    this.giveUp(result);
  }

  private mayRetry(result: RunResult): boolean {
    const { call, classifiers } = this;
    const { policy, rules } = this.layer;
    if (!rules.isRetryable(result, classifiers, call.site.name) || call.hasSpentInput) return false;

    const nested = policy.ignoresEffects ? undefined : call.effects?.unrepeatable;
    if (nested && this.attempt <= rules.settings.maxRetries) policy.reportStop(call.site, nested);
    if (nested) return false;

    const isMarkedWork = call.effect !== undefined && result.scope !== undefined;
    return !isMarkedWork || (!call.effects?.any && !failureOf(result.value, classifiers).mayHaveHappened);
  }

  /** An effect with a done or uncertain one inside it is so too, whatever error ends it. */
  private endFailedEffect(result: RunResult): void {
    const { call } = this;
    const { effect } = call;
    if (!effect) return;
    call.effect = undefined;

    const inside = call.effects?.any;
    if (!inside && !leavesDoubt(result, this.classifiers)) return effect.end('none');
    markUncertain(result.value);
    // So that a fallback of this very call sees it.
    (call.effects ??= new Effects()).add(effect);
    effect.end(inside?.state === 'done' ? 'done' : 'uncertain');
  }

  /** Undefined when the attempts, the time or the budget have run out, the caller has left, or the app is shutting down. */
  private nextWait({ value }: RunResult): number | undefined {
    const { policy, rules } = this.layer;
    if (this.call.site.tracker?.isWindingDown) return undefined;

    const now = this.call.now(policy.clock);
    const wait = rules.waitAfter(this.attempt, value, now - this.startedAt, this.classifiers);
    if (wait === undefined || callerOf(this.call.origin)?.drops('retry', wait)) return undefined;
    return rules.budget?.trySpend(now) === false ? undefined : wait;
  }

  private retry(failed: RunResult, waitMs: number): void {
    const { policy, counts } = this.layer;
    counts.retried++;
    if (policy.ignoresEffects) this.reportRepeatedSuccess();
    else failed.scope?.supersede();

    this.isUncertain ||= leavesDoubt(failed, this.classifiers);
    if (!isRefusal(failed.value)) this.lastRealFailure = failed.value;

    this.reportFailure(failed, waitMs);
    this.call.trace?.note('retry', {
      policy: policy.name,
      attempt: this.attempt,
      delayMs: waitMs,
      error: describeError(failed.value),
    });
    const sleep = new Sleep(this.call, policy.clock, waitMs, (waking) => {
      stopWatchingCaller?.();
      this.wake(waking, failed);
    });
    const stopWatchingCaller = callerOf(this.call.origin)?.onDeparture(() => sleep.windDown());
    this.begin(sleep);
  }

  private wake(waking: Waking, failed: RunResult): void {
    const isDropped = waking !== 'aborted' && callerOf(this.call.origin)?.drops('retry');
    if (isDropped || waking === 'wound down') return this.giveUp(failed);

    releaseBody(failed.value);
    if (waking === 'on time') this.tryAgain();
    else this.giveUp({ outcome: 'aborted', value: this.aborted!.reason, scope: undefined });
  }

  private giveUp(result: RunResult): void {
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

  private finish(result: RunResult): void {
    this.stopExpecting?.();
    this.owner.conclude(result);
  }

  private reportFailure({ value }: RunResult, waitMs: number | undefined): void {
    const { site } = this.call;
    this.layer.policy.publish(new MethodRetryEvent(site.name, this.attempt, value, waitMs), site);
  }

  private reportRepeatedSuccess(): void {
    const { site, effects } = this.call;
    const effect = effects?.unrepeatable;
    if (effect?.state !== 'done' || this.hasRepeatedEffect) return;
    this.hasRepeatedEffect = true;
    this.layer.policy.publish(new NestedEffectEvent(site.name, effect.name, 'succeeded', true), site);
  }
}

function isRefusal(error: unknown): boolean {
  return failureOf(error).kind === 'refusal';
}
