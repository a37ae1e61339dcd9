import { Attempt, type Guard } from '../../engine/attempt.js';
import type { Call, Done, Result } from '../../engine/call.js';
import { callerOf } from '../../engine/caller.js';
import { describePolicy, type WorstCase } from '../../engine/description.js';
import type { Effect } from '../../engine/effects.js';
import { option, optionsSpec, type PolicyOptions, type SettingsOf } from '../../engine/options.js';
import type { PolicyParts, PolicyPipeline } from '../../engine/pipeline.js';
import type { Scope } from '../../engine/scope.js';
import { isLostReplyStandIn } from '../../failure/stand-ins.js';
import { markUncertain } from '../../failure/uncertain-errors.js';
import { flag, positiveDuration, share, wholeNumber } from '../../options/rules.js';
import type { Timer } from '../../time/clock.js';
import type { Duration } from '../../time/duration.js';
import { RepeatingPolicy, SentKeys, stoppedSeries } from '../repeats.js';
import { RetryPolicy } from '../retry/retry.policy.js';

export interface HedgeOptions extends PolicyOptions {
  /** How long an attempt runs alone before another is started beside it. */
  delay: Duration;
  /** Further attempts for one call. Default: 1. */
  maxHedges?: number;
  /** Hedges allowed, as a share of the calls. Default: `'10%'`. */
  budget?: string;
  /** The work checks before it acts, so it is hedged even when an effect in it has happened or may have. */
  idempotent?: boolean;
}

const rules = {
  delay: option(positiveDuration, 'How long an attempt runs alone before another is started beside it.'),
  maxHedges: option(wholeNumber(0), 'Further attempts for one call.', 1),
  budget: option(share, 'Hedges allowed, as a share of the calls.', '10%'),
  idempotent: flag,
};

const OPTIONS = optionsSpec('Hedge', rules, 'delay');

/** The budget is counted in percent of a hedge. */
const ONE_HEDGE = 100;
/** Slow calls come in clusters. But what a long calm has saved must not double the load when all turn slow. */
const MOST_SAVED = 10 * ONE_HEDGE;

/** Starts another attempt beside one that is slow. The first success wins, and the others are aborted. */
export class HedgePolicy extends RepeatingPolicy {
  /** @internal */
  declare readonly settings: SettingsOf<typeof OPTIONS>;
  /** @internal */
  readonly repeat = 'hedge';
  /** @internal */
  readonly counts = { started: 0, won: 0, denied: 0 };
  private credit = ONE_HEDGE;

  constructor(options: HedgeOptions) {
    super(OPTIONS, options);
  }

  /** @internal Only guards lie inside a hedge, so it makes the attempts itself. */
  partsFor(pipeline: PolicyPipeline): PolicyParts {
    const retry = pipeline.policies.find((policy) => policy instanceof RetryPolicy);
    if (retry?.isMarked) throw new TypeError(`${pipeline.name} is not idempotent, so it cannot be hedged.`);
    return { around: () => (call, done) => call.waitFor(new Race(this, call, pipeline.guards, done)).start() };
  }

  /** @internal Each call earns a share of a hedge. */
  earn(): void {
    this.credit = Math.min(this.credit + parseFloat(this.settings.budget), MOST_SAVED);
  }

  /** @internal */
  trySpend(): boolean {
    const isAllowed = this.credit >= ONE_HEDGE && parseFloat(this.settings.budget) > 0;
    this.counts[isAllowed ? 'started' : 'denied']++;
    if (isAllowed) this.credit -= ONE_HEDGE;
    return isAllowed;
  }
}

/** A race between a call's first attempt and the hedges that are started while it is slow. */
class Race {
  /** Oldest first. */
  private readonly attempts: Attempt[] = [];
  private readonly results = new Map<Attempt, Result>();
  private timer: Timer | undefined = undefined;
  private sentKeys: SentKeys | undefined = undefined;
  private isOver = false;

  constructor(
    private readonly policy: HedgePolicy,
    private readonly call: Call,
    private readonly guards: readonly Guard[],
    private readonly done: Done,
  ) {}

  start(): void {
    if (this.isOver) return;
    this.policy.earn();
    this.addAttempt();
  }

  abort(reason: unknown): void {
    if (!this.isOver) this.finish({ outcome: 'aborted', value: reason });
  }

  windDown(): void {
    this.timer?.cancel();
  }

  /** The first attempt to begin an effect that has no key wins the race there and then. */
  admit(effect: Effect, scope: Scope): void {
    if (this.policy.ignoresEffects) return;
    this.sentKeys ??= new SentKeys(this.policy, this.call);
    this.sentKeys.admit(effect, scope);
    if (effect.keyed) return;
    for (const attempt of this.attempts) if (attempt.scope !== scope) this.stopLoser(attempt);
  }

  private addAttempt(): void {
    const attempt = new Attempt(this.call, this.guards, (result) => this.record(attempt, result));
    this.attempts.push(attempt);
    this.awaitNextHedge();
    attempt.start();
  }

  private awaitNextHedge(): void {
    const { clock, settings } = this.policy;
    if (this.attempts.length > settings.maxHedges || this.call.pipeline.tracker?.isWindingDown) return;
    const hedge = this.call.afterWait(() => this.hedge());
    this.timer = clock.setTimer(hedge, settings.delay);
  }

  private hedge(): void {
    const { call, policy } = this;
    const newest = this.attempts.at(-1)!;
    // Another attempt would only lengthen the queue that this one is in.
    const isQueued = !this.results.has(newest) && !newest.scope;
    if (isQueued) return this.awaitNextHedge();
    if (call.effect || call.options.input?.mayBeHedged === false) return;
    if (policy.isStoppedBy(call.effects?.unrepeatable, call)) return;
    if (callerOf(call.origin)?.drops('hedge') || !policy.trySpend()) return;

    call.trace?.note('hedge', { policy: policy.name, hedge: this.attempts.length });
    this.addAttempt();
  }

  private record(attempt: Attempt, result: Result): void {
    const { attempts, results, policy } = this;
    results.set(attempt, result);
    if (this.isOver) return;

    if (result.outcome === 'succeeded') {
      if (attempt !== attempts[0]) policy.counts.won++;
      return this.finish(result);
    }
    // A real lost reply keeps its caller waiting, which sets off a hedge. A rehearsed one takes no time.
    if (this.timer && attempts.length === 1 && isLostReplyStandIn(result.value)) {
      this.timer.cancel();
      this.hedge();
    }
    if (attempts.length > 1) policy.supersede(attempt.scope);
    if (this.isOver || results.size < attempts.length) return;

    // A hedge that a limit turned away, or that lost, says less than an attempt that reached the dependency.
    const failures = attempts.map((each) => results.get(each)!);
    this.finish(failures.findLast(({ outcome }) => outcome === 'failed') ?? failures[0]!);
  }

  private finish(result: Result): void {
    const { attempts, results } = this;
    this.isOver = true;
    this.timer?.cancel();
    for (const attempt of attempts.filter((each) => !results.has(each))) {
      if (result.outcome === 'aborted') attempt.abort(result.value);
      else this.stopLoser(attempt);
    }

    // One has no result yet if it is in the middle of giving it, and a listener has aborted the call.
    const isInDoubt = (attempt: Attempt): boolean =>
      this.policy.leavesDoubt(results.get(attempt) ?? { ...result, scope: attempt.scope }, this.call);
    if (result.outcome !== 'succeeded' && attempts.some(isInDoubt)) markUncertain(result.value);
    this.done(result);
  }

  private stopLoser(attempt: Attempt): void {
    this.policy.supersede(attempt.scope);
    attempt.abort(new DOMException('Another attempt answered first.', 'AbortError'));
  }
}

function worstCase({ settings }: HedgePolicy, attempt: WorstCase): WorstCase {
  const hedges = settings.delay < attempt.longest ? settings.maxHedges : 0;
  // No hedge starts while the attempt before it is queued.
  const queued = attempt.timeLimit === undefined ? 0 : attempt.longest - attempt.timeLimit;
  return { ...attempt, longest: hedges * (queued + settings.delay) + attempt.longest };
}

export const HEDGE = describePolicy({
  kind: 'hedge',
  type: HedgePolicy,
  options: OPTIONS,
  decorator: {
    name: '@Hedge',
    shorthand: 'delay',
    objectTo: (_options, { isObservable }) =>
      isObservable ? 'returns an Observable, whose values a hedge would send twice' : undefined,
  },
  config: { whenOff: () => ({ delay: 1, maxHedges: 0 }) },
  series: [
    { name: 'hedge_started_total', help: 'Hedges that were started.', value: ({ counts }) => counts.started },
    { name: 'hedge_won_total', help: 'Hedges that gave the answer.', value: ({ counts }) => counts.won },
    { name: 'hedge_denied_total', help: 'Hedges that the budget did not allow.', value: ({ counts }) => counts.denied },
    stoppedSeries('hedge'),
  ],
  worstCase,
});
