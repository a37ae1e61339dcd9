import { type Call, mayHaveHappened, type Owner, type Run, type RunResult } from '../../engine/call.js';
import { captureContext, runAsCaller } from '../../engine/scope.js';
import type { Policy } from '../../engine/policy.js';
import type { Inner } from '../../engine/strategy.js';
import { markUncertain } from '../../failure/uncertain-errors.js';
import type { Timer } from '../../time/clock.js';
import type { HedgeBudget } from './hedge-budget.js';
import type { HedgeSettings } from './hedge.options.js';

/** One hedge in one pipeline. */
export interface HedgeLayer {
  readonly policy: Policy & {
    readonly settings: HedgeSettings;
    readonly budget: HedgeBudget;
    readonly counts: { started: number; won: number; denied: number };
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
  private isOver = false;

  constructor(
    private readonly layer: HedgeLayer,
    private readonly call: Call,
    private readonly owner: Owner,
    private readonly attempt: number,
  ) {}

  start(): void {
    if (this.isOver) return;
    this.layer.policy.budget.earn();
    this.addRunner();
  }

  abort(reason: unknown): void {
    if (!this.isOver) this.finish({ outcome: 'aborted', value: reason, scope: undefined });
  }

  windDown(): void {
    this.timer?.cancel();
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
    const { name, budget, counts } = this.layer.policy;
    const { run: newest, result } = this.runners.at(-1)!;
    // Another attempt would only lengthen the queue that this one is in.
    const isQueued = !result && !newest.scope;
    if (isQueued) return this.awaitNextHedge();
    if (newest.scope?.effects?.any || this.call.site.forbidsRepeats) return;
    if (!budget.trySpend()) {
      counts.denied++;
      return;
    }

    // Only the newest runner may begin a call that is not idempotent.
    newest.scope?.markRepeated();
    counts.started++;
    this.call.forgetTime();
    this.call.trace?.note('hedge', { policy: name, hedge: this.runners.length });
    this.addRunner();
  }

  private record(runner: Runner, result: RunResult): void {
    runner.result = result;
    if (this.isOver) return;

    if (result.outcome === 'succeeded') {
      if (runner !== this.runners[0]) this.layer.policy.counts.won++;
      this.finish(result);
    } else if (this.runners.every((other) => other.result)) {
      this.finish(this.failureToReport());
    }
  }

  /** A hedge that a limit turned away says less than an attempt that reached the dependency. */
  private failureToReport(): RunResult {
    const results = this.runners.map(({ result }) => result!);
    return results.findLast(({ outcome }) => outcome !== 'refused') ?? results[0]!;
  }

  private finish(result: RunResult): void {
    this.isOver = true;
    this.timer?.cancel();
    for (const { run } of this.runners.filter((runner) => !runner.result)) {
      if (result.outcome === 'aborted') run.abort(result.value);
      else stopLoser(run);
    }

    const classifiers = this.call.classifiersWith(this.layer.policy.classifiers);
    const isUncertain = (runner: Runner): boolean => mayHaveHappened(runner.result!, classifiers);
    if (result.outcome !== 'succeeded' && this.runners.some(isUncertain)) markUncertain(result.value);

    // A retry around the race must hear of an effect, whichever runner had it.
    const scopes = this.runners.flatMap(({ run }) => run.scope ?? []);
    const scope = scopes.find(({ effects }) => effects?.any) ?? result.scope ?? scopes.at(-1);
    this.owner.conclude({ ...result, scope });
  }
}

function stopLoser(run: Run): void {
  run.scope?.markRepeated();
  run.abort(new DOMException('Another attempt answered first.', 'AbortError'));
}
