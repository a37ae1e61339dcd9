import type { Call, Result } from '../../engine/call.js';
import { type Attempt, Permit } from '../../engine/attempt.js';
import type { Policy } from '../../engine/policy.js';
import { causes, propertyOf } from '../../failure/causes.js';
import { failureOf } from '../../failure/classify.js';
import type { FailureKind } from '../../failure/failure.js';
import { statusOf } from '../../failure/shapes.js';
import type { Bounds } from './concurrency-limit.options.js';
import { FEWEST_OVERLOADS, LatencyRound, LimitSearch } from './limit-search.js';

/** A round lasts this many calls for each slot, and no fewer than it takes to tell a trend from noise. */
const CALLS_PER_SLOT = 2;
const FEWEST_CALLS = 30;
/** It ends early at this many overloads, or a limit far too high would stay so for long. */
const MOST_OVERLOADS = 2 * FEWEST_OVERLOADS;

const OVERLOAD_KINDS: readonly FailureKind[] = ['timeout', 'socket-timeout', 'throttled'];

class Sample extends Permit {
  constructor(
    private readonly owner: AdaptiveLimit,
    readonly round: LatencyRound,
    readonly call: Call,
    readonly startedAt: number,
  ) {
    super();
  }

  override answered(result: Result): void {
    this.owner.record(this, result);
  }
}

/** A limit that moves: it measures the attempts in rounds, and takes a new value after each. */
export class AdaptiveLimit {
  private readonly search = new LimitSearch();
  private round: LatencyRound;

  constructor(
    private readonly policy: Policy,
    private bounds: Bounds,
    start: number,
  ) {
    this.round = this.roundAt(start);
  }

  get limit(): number {
    return this.round.limit;
  }

  reconfigure(bounds: Bounds, limit: number): void {
    this.bounds = bounds;
    this.round = this.roundAt(limit);
  }

  /** `slotsInUse` counts this attempt's too. */
  watch(attempt: Attempt, slotsInUse: number): void {
    this.round.admit(slotsInUse);
    // The call's own reading of the clock is from before its wait in the queue.
    attempt.hold(new Sample(this, this.round, attempt.call, this.policy.clock.now()));
  }

  record({ round, call, startedAt }: Sample, result: Result): void {
    // An attempt that was admitted under an earlier limit says nothing of this one.
    if (round !== this.round) return;
    if (result.outcome === 'succeeded') round.succeed(call.now(this.policy.clock) - startedAt);
    else if (this.isOverload(call, result)) round.overloads++;

    const hasEnough = round.successes >= Math.max(CALLS_PER_SLOT * round.limit, FEWEST_CALLS);
    const isHopeless = round.overloads >= MOST_OVERLOADS && round.overloads > round.successes / 10;
    if (hasEnough || isHopeless) this.round = this.roundAt(this.search.after(round, round.limit === this.bounds.min));
  }

  private isOverload(call: Call, { outcome, value: error }: Result): boolean {
    if (outcome === 'aborted') return propertyOf(error, 'name') === 'TimeLimitExceededError';
    const { kind } = failureOf(error, call.classifiersWith(this.policy.classifiers));
    return OVERLOAD_KINDS.includes(kind) || causes(error).some((link) => statusOf(link) === 503);
  }

  private roundAt(limit: number): LatencyRound {
    const { min, max } = this.bounds;
    return new LatencyRound(Math.min(Math.max(limit, min), max));
  }
}
