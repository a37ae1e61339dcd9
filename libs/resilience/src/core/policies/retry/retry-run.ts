import { warnOnce } from '../../call-safely.js';
import { type Call, mayHaveHappened, type Owner, type RunResult } from '../../engine/call.js';
import { Effect } from '../../engine/scope.js';
import type { EffectOutcome } from '../../engine/effects.js';
import type { Policy } from '../../engine/policy.js';
import { Sleep, type Waking } from '../../engine/sleep.js';
import { type Inner, SequentialRun } from '../../engine/strategy.js';
import type { Classifiers } from '../../failure/classifier.js';
import { describeError } from '../../failure/describe-error.js';
import { PermanentError } from '../../failure/permanent.error.js';
import { markExhausted } from './exhausted-errors.js';
import { FailureHistory } from './failure-history.js';
import { releaseBody } from './release.js';
import type { NestedEffect, RetryRules } from './retry-rules.js';
import { MethodRetryEvent, NestedEffectEvent } from './retry.events.js';

export type AttemptCounts = { success: number; retried: number; exhausted: number; not_retried: number };

/** One retry in one pipeline. */
export interface RetryLayer {
  readonly policy: Policy;
  readonly rules: RetryRules;
  readonly counts: AttemptCounts;
  readonly inner: Inner;
}

type Decision =
  | { outcome: 'retried'; waitMs: number }
  | { outcome: 'exhausted' }
  | { outcome: 'not_retried'; stoppedBy?: NestedEffect };

/** The attempts of one call, and the sleeps between them. */
export class RetryRun extends SequentialRun {
  private attempt = 0;
  private startedAt = 0;
  /** Set while a call that is not idempotent runs. */
  private effect: Effect | undefined = undefined;
  private history: FailureHistory | undefined = undefined;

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
    if (layer.rules.settings.idempotent === false) {
      this.effect = Effect.begin(call.site.name, call.origin);
      if (!this.effect && !this.aborted) return this.owner.conclude(tooLate(call.site.name));
    }
    this.tryAgain();
  }

  conclude(result: RunResult): void {
    const { policy, rules, counts } = this.layer;
    if (this.attempt === 1) rules.budget?.recordFirstAttempt(this.call.now(policy.clock));

    if (rules.isSuccess(result)) {
      counts.success++;
      this.effect?.end('succeeded');
      this.owner.conclude(result);
    } else if (result.outcome === 'aborted') {
      counts.not_retried++;
      this.giveUp(result);
    } else {
      this.act(this.decide(result), result);
    }
  }

  private get classifiers(): Classifiers {
    return this.call.classifiersWith(this.layer.policy.classifiers);
  }

  private tryAgain(): void {
    this.attempt++;
    this.begin(this.layer.inner(this.call, this, this.attempt));
  }

  private decide(result: RunResult): Decision {
    const { rules } = this.layer;
    const stoppedBy = rules.effectInTheWay(result);
    if (stoppedBy) return { outcome: 'not_retried', stoppedBy };
    if (!rules.isRetryable(result, this.classifiers)) return { outcome: 'not_retried' };

    const waitMs = this.nextWait(result);
    return waitMs === undefined ? { outcome: 'exhausted' } : { outcome: 'retried', waitMs };
  }

  /** Undefined when the attempts, the time or the budget have run out, or the app is shutting down. */
  private nextWait({ value }: RunResult): number | undefined {
    const { policy, rules } = this.layer;
    if (this.call.site.tracker?.isWindingDown) return undefined;

    const now = this.call.now(policy.clock);
    const wait = rules.waitAfter(this.attempt, value, now - this.startedAt, this.classifiers);
    if (wait === undefined || rules.budget?.trySpend(now) === false) return undefined;
    return wait;
  }

  private act(decision: Decision, result: RunResult): void {
    this.layer.counts[decision.outcome]++;
    if (decision.outcome === 'retried') return this.retry(result, decision.waitMs);

    if (decision.outcome === 'exhausted' && this.attempt > 1) markExhausted(this.call.origin, result.value);
    if (decision.outcome === 'not_retried' && decision.stoppedBy) this.tellOfEffect(decision.stoppedBy, false);
    this.tellOfFailure(result, undefined);
    this.giveUp(result);
  }

  private retry(failed: RunResult, waitMs: number): void {
    const { policy, rules } = this.layer;
    if (rules.settings.idempotent !== true) failed.scope?.markRepeated();
    this.history ??= new FailureHistory(this.classifiers);
    this.history.add(failed);

    const repeated = failed.scope?.effects?.succeeded;
    if (repeated !== undefined && !this.history.hasRepeatedEffect) {
      this.history.hasRepeatedEffect = true;
      this.tellOfEffect({ name: repeated, effect: 'succeeded' }, true);
    }
    this.tellOfFailure(failed, waitMs);
    this.call.trace?.note('retry', {
      policy: policy.name,
      attempt: this.attempt,
      delayMs: waitMs,
      error: describeError(failed.value),
    });
    this.begin(new Sleep(this.call, policy.clock, waitMs, (waking) => this.wake(waking, failed)));
  }

  private wake(waking: Waking, failed: RunResult): void {
    if (waking === 'wound down') return this.giveUp(failed);

    releaseBody(failed.value);
    if (waking === 'on time') this.tryAgain();
    else this.giveUp({ outcome: 'aborted', value: this.aborted!.reason, scope: undefined });
  }

  private giveUp(result: RunResult): void {
    this.history?.explain(result.value);
    this.effect?.end(this.effectOf(result));
    this.owner.conclude(result);
  }

  /** The attempts before this one had none, or they would not have been retried. */
  private effectOf(last: RunResult): EffectOutcome {
    return mayHaveHappened(last, this.classifiers) ? 'uncertain' : 'none';
  }

  private tellOfFailure({ value }: RunResult, waitMs: number | undefined): void {
    const { site } = this.call;
    this.layer.policy.publish(new MethodRetryEvent(site.name, this.attempt, value, waitMs), site);
  }

  private tellOfEffect({ name, effect }: NestedEffect, retried: boolean): void {
    const { policy } = this.layer;
    const { site } = this.call;
    const event = new NestedEffectEvent(site.name, name, effect, retried);
    policy.publish(event, site);

    const isUnheard = !policy.onEvent && !site.onEvent;
    if (retried && isUnheard) warnOnce(this.layer, event.toLogLine().message);
  }
}

function tooLate(name: string): RunResult {
  const error = new PermanentError(
    `${name} was not called: it is not idempotent, and the attempt that began it has been given up for another. ` +
      'If it is no part of that attempt, call it inside detached().',
  );
  return { outcome: 'refused', value: error, scope: undefined };
}
