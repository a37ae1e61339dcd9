import type { Call, Owner, Run, RunResult } from '../../engine/call.js';
import { callerOf } from '../../engine/caller.js';
import type { Effect } from '../../engine/effects.js';
import { captureContext, runAsCaller, type Scope } from '../../engine/scope.js';
import { type Inner, leavesDoubt } from '../../engine/strategy.js';
import { isLostReplyStandIn } from '../../failure/stand-ins.js';
import { markUncertain } from '../../failure/uncertain-errors.js';
import type { Timer } from '../../time/clock.js';
import { type RepeatingPolicy, SentKeys } from '../repeats.js';
import type { HedgeSettings } from './hedge.options.js';

/** One hedge in one pipeline. */
export interface HedgeLayer {
  readonly policy: RepeatingPolicy & {
    readonly settings: HedgeSettings;
    readonly counts: { started: number; won: number; denied: number };
    earn(): void;
    trySpend(): boolean;
  };
  readonly inner: Inner;
}

interface Runner {
  readonly run: Run;
  result?: RunResult;
}

/** A race between a call's first attempt and the hedges that are started while it is slow. */
export class HedgeRun implements Run {
  /** Oldest first. */
  private readonly runners: Runner[] = [];
  private timer: Timer | undefined = undefined;
  private sentKeys: SentKeys | undefined = undefined;
  private isOver = false;

  constructor(
    private readonly layer: HedgeLayer,
    private readonly call: Call,
    private readonly owner: Owner,
    private readonly attempt: number,
  ) {}

  start(): void {
    if (this.isOver) return;
    this.layer.policy.earn();
    this.addRunner();
  }

  abort(reason: unknown): void {
    if (!this.isOver) this.finish({ outcome: 'aborted', value: reason, scope: undefined });
  }

  windDown(): void {
    this.timer?.cancel();
  }

  /** The first attempt to begin an effect that has no key wins the race there and then. */
  admit(effect: Effect, scope: Scope): void {
    const { policy } = this.layer;
    if (policy.ignoresEffects) return;
    if (effect.keyed) {
      this.sentKeys ??= new SentKeys(policy, this.call.site);
      this.sentKeys.admit(effect, effect.keyed, scope);
    }
    if (effect.keyed) return;
    for (const { run } of this.runners) if (run.scope !== scope) this.stopLoser(run);
  }

  private addRunner(): void {
    const owner: Owner = { conclude: (result) => this.record(runner, result) };
    const runner: Runner = { run: this.layer.inner(this.call, owner, this.attempt) };
    this.runners.push(runner);
    this.awaitNextHedge();
    runner.run.start();
  }

  private awaitNextHedge(): void {
    const { clock, settings } = this.layer.policy;
    if (this.runners.length > settings.maxHedges || this.call.site.tracker?.isWindingDown) return;

    const context = captureContext();
    this.timer = clock.setTimer(() => runAsCaller(context, this.call.origin, () => this.hedge()), settings.delay);
  }

  private hedge(): void {
    const { call } = this;
    const { policy } = this.layer;
    const { run: newest, result } = this.runners.at(-1)!;
    // Another attempt would only lengthen the queue that this one is in.
    const isQueued = !result && !newest.scope;
    if (isQueued) return this.awaitNextHedge();
    if (call.effect || call.request!.options?.input?.mayBeHedged === false) return;

    const nested = policy.ignoresEffects ? undefined : call.effects?.unrepeatable;
    if (nested) return policy.reportStop(call.site, nested);
    if (callerOf(call.origin)?.drops('hedge')) return;
    if (!policy.trySpend()) {
      policy.counts.denied++;
      return;
    }

    policy.counts.started++;
    call.forgetTime();
    call.trace?.note('hedge', { policy: policy.name, hedge: this.runners.length });
    this.addRunner();
  }

  private record(runner: Runner, result: RunResult): void {
    runner.result = result;
    if (this.isOver) return;

    if (result.outcome === 'succeeded') {
      if (runner !== this.runners[0]) this.layer.policy.counts.won++;
      return this.finish(result);
    }
    if (this.runners.length === 1 && isLostReplyStandIn(result.value)) this.hedgeEarly();
    if (this.runners.length > 1) this.supersede(runner.run);
    if (!this.isOver && this.runners.every((other) => other.result)) this.finish(this.failureToReport());
  }

  /** A real lost reply keeps its caller waiting, which sets off a hedge. A rehearsed one takes no time. */
  private hedgeEarly(): void {
    if (!this.timer) return;
    this.timer.cancel();
    this.hedge();
  }

  /** A hedge that a limit turned away, or that lost, says less than an attempt that reached the dependency. */
  private failureToReport(): RunResult {
    const results = this.runners.map(({ result }) => result!);
    return results.findLast(({ outcome }) => outcome === 'failed') ?? results[0]!;
  }

  private finish(result: RunResult): void {
    this.isOver = true;
    this.timer?.cancel();
    for (const { run } of this.runners.filter((runner) => !runner.result)) {
      if (result.outcome === 'aborted') run.abort(result.value);
      else this.stopLoser(run);
    }

    const classifiers = this.call.classifiersWith(this.layer.policy.classifiers);
    // One has no result yet if it is in the middle of giving it, and a listener has aborted the call.
    const isInDoubt = (runner: Runner): boolean =>
      leavesDoubt(runner.result ?? { ...result, scope: runner.run.scope }, classifiers);
    if (result.outcome !== 'succeeded' && this.runners.some(isInDoubt)) markUncertain(result.value);
    this.owner.conclude(result);
  }

  private stopLoser(run: Run): void {
    this.supersede(run);
    run.abort(new DOMException('Another attempt answered first.', 'AbortError'));
  }

  private supersede({ scope }: Run): void {
    if (!this.layer.policy.ignoresEffects) scope?.supersede();
  }
}
