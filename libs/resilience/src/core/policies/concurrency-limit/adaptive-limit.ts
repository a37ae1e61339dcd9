import type { Call, Result } from '../../engine/call.js';
import type { Policy } from '../../engine/policy.js';
import { causes, propertyOf } from '../../failure/causes.js';
import { failureOf } from '../../failure/classify.js';
import type { FailureKind } from '../../failure/failure.js';
import { statusOf } from '../../failure/shapes.js';
import type { Bounds } from './concurrency-limit.options.js';

/** Latency as a multiple of its base: under the first the limit may rise, and over the second it falls. */
const HOLDS = Math.log(1.15);
const GROWN = Math.log(1.3);

const RISE = 1.1;
const FALL_ON_OVERLOAD = 0.8;
const DEEPEST_FALL = 0.5;

/** Shares of the limit in use: with less than the first it is not raised, and with less than the second not lowered. */
const FULL = 0.9;
const BUSY = 0.5;

/** Overloads in one round that lower the limit: at least this many, and this share of its calls. */
const FEWEST_OVERLOADS = 3;
const SHARE_OF_OVERLOADS = 0.05;

/** Only a dependency with room to spare shows its base latency, so now and then one round runs at a lower limit. */
const ROUNDS_BETWEEN_PROBES = 20;
const PROBE = 0.6;

/** A round lasts this many calls for each slot, and no fewer than it takes to tell a trend from noise. */
const CALLS_PER_SLOT = 2;
const FEWEST_CALLS = 30;
/** It ends early at this many overloads, or a limit far too high would stay so for long. */
const MOST_OVERLOADS = 2 * FEWEST_OVERLOADS;

const OVERLOAD_KINDS: readonly FailureKind[] = ['timeout', 'socket-timeout', 'throttled'];

/** What became of the attempts that were admitted under one value of the limit. */
class Round {
  admitted = 0;
  /** Summed over the moments of their admission. */
  slotsInUse = 0;
  successes = 0;
  /** Attempts that timed out, or got a 429 or a 503. */
  overloads = 0;
  private sum = 0;
  private sumOfSquares = 0;

  constructor(readonly limit: number) {}

  /** The mean logarithm of the latencies, so that a few very slow calls do not speak for all. */
  get level(): number {
    return this.sum / this.successes;
  }

  /** How far `level` may be off by chance: two standard errors. */
  get margin(): number {
    const variance = Math.max(this.sumOfSquares / this.successes - this.level ** 2, 0);
    return 2 * Math.sqrt(variance / this.successes);
  }

  succeed(duration: number): void {
    // Below a millisecond, a ratio of latencies is noise.
    const level = Math.log(Math.max(duration, 1));
    this.successes++;
    this.sum += level;
    this.sumOfSquares += level ** 2;
  }
}

/** A round whose latency lowered the limit. */
interface Fall {
  readonly round: Round;
  /** Set if the fall before this one did not lower the latency: the limit before that. */
  readonly limitBeforeVainFall: number | undefined;
}

/** Looks, round by round, for the highest limit at which the dependency's latency stays near its base. */
export class AdaptiveLimit {
  private bounds!: Bounds;
  private round!: Round;
  private base = Infinity;
  /** Each of these two lasts for one round. */
  private lastFall: Fall | undefined = undefined;
  private limitBeforeProbe: number | undefined = undefined;
  private roundsSinceProbe = 0;

  constructor(private readonly policy: Policy) {}

  get limit(): number {
    return this.round.limit;
  }

  beginRound(limit: number, bounds = this.bounds): void {
    this.bounds = bounds;
    this.round = new Round(Math.min(Math.max(limit, bounds.min), bounds.max));
  }

  /** Gives the function to tell the attempt's result to. `slotsInUse` counts this attempt's too. */
  watch(call: Call, slotsInUse: number): (result: Result) => void {
    const { round, policy } = this;
    round.admitted++;
    round.slotsInUse += slotsInUse;
    // The call's own reading of the clock is from before its wait in the queue.
    const startedAt = policy.clock.now();

    return (result) => {
      // An attempt that was admitted under an earlier limit says nothing of this one.
      if (round !== this.round) return;
      if (result.outcome === 'succeeded') round.succeed(call.now(policy.clock) - startedAt);
      else if (this.isOverload(call, result)) round.overloads++;

      const hasEnough = round.successes >= Math.max(CALLS_PER_SLOT * round.limit, FEWEST_CALLS);
      const isHopeless = round.overloads >= MOST_OVERLOADS && round.overloads > round.successes / 10;
      if (hasEnough || isHopeless) this.beginRound(this.nextLimit());
    };
  }

  private isOverload(call: Call, { outcome, value: error }: Result): boolean {
    if (outcome === 'aborted') return propertyOf(error, 'name') === 'TimeLimitExceededError';
    const { kind } = failureOf(error, call.classifiersWith(this.policy.classifiers));
    return OVERLOAD_KINDS.includes(kind) || causes(error).some((link) => statusOf(link) === 503);
  }

  private nextLimit(): number {
    const { lastFall, limitBeforeProbe } = this;
    const { limit, level, margin, successes, overloads, slotsInUse, admitted } = this.round;
    this.lastFall = undefined;
    this.limitBeforeProbe = undefined;
    const isOverloaded = overloads >= FEWEST_OVERLOADS && overloads >= SHARE_OF_OVERLOADS * (overloads + successes);
    if (isOverloaded) return Math.floor(limit * FALL_ON_OVERLOAD);

    this.base = Math.min(this.base, level + margin);
    if (limitBeforeProbe !== undefined) return limitBeforeProbe;
    const usage = slotsInUse / admitted / limit;
    if (usage < BUSY) return limit;

    const growth = level - this.base;
    if (growth - margin > GROWN) return this.afterGrowth(growth, lastFall);
    if (growth - margin > HOLDS) return this.stayOrProbe();
    return usage >= FULL && overloads === 0 ? Math.ceil(limit * RISE) : limit;
  }

  /** One fall in vain proves little: calls that were admitted before it may still queue at the dependency. */
  private afterGrowth(growth: number, lastFall: Fall | undefined): number {
    const { round, limit } = this;
    const vainFall = lastFall && !hasHelped(lastFall.round, round) ? lastFall : undefined;
    const isSlowerWhateverItsLoad = limit === this.bounds.min || vainFall?.limitBeforeVainFall !== undefined;
    if (isSlowerWhateverItsLoad) {
      this.base = round.level + round.margin;
      return vainFall?.limitBeforeVainFall ?? limit;
    }

    this.lastFall = { round, limitBeforeVainFall: vainFall?.round.limit };
    // Past its capacity, a dependency's latency grows in step with the calls that it is given.
    return Math.floor(limit * Math.max(Math.exp(HOLDS - growth), DEEPEST_FALL));
  }

  private stayOrProbe(): number {
    if (++this.roundsSinceProbe < ROUNDS_BETWEEN_PROBES) return this.limit;
    this.roundsSinceProbe = 0;
    this.limitBeforeProbe = this.limit;
    return Math.floor(this.limit * PROBE);
  }
}

/** Whether latency fell with the limit. Latency that still climbs counts too: the capacity may be falling faster. */
function hasHelped(before: Round, after: Round): boolean {
  const expected = Math.log(before.limit / after.limit);
  return Math.abs(before.level - after.level) > expected / 3;
}
