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
export const FEWEST_OVERLOADS = 3;
const SHARE_OF_OVERLOADS = 0.05;

/** Only a dependency with room to spare shows its base latency, so now and then one round runs at a lower limit. */
const ROUNDS_BETWEEN_PROBES = 20;
const PROBE = 0.6;

/** Latencies are compared as logarithms, so that a few very slow calls do not speak for all. */
interface Latency {
  readonly level: number;
  /** How far `level` may be off by chance: two standard errors. */
  readonly margin: number;
}

/** What became of the attempts that were admitted under one value of an adaptive limit. */
export class LatencyRound {
  successes = 0;
  /** Attempts that timed out, or got a 429 or a 503. */
  overloads = 0;
  private admitted = 0;
  private slotsInUse = 0;
  private sum = 0;
  private sumOfSquares = 0;

  constructor(readonly limit: number) {}

  /** The share of the limit that was in use, on average, when an attempt was admitted. */
  get usage(): number {
    return this.slotsInUse / this.admitted / this.limit;
  }

  get latency(): Latency {
    const level = this.sum / this.successes;
    const variance = Math.max(this.sumOfSquares / this.successes - level ** 2, 0);
    return { level, margin: 2 * Math.sqrt(variance / this.successes) };
  }

  admit(slotsInUse: number): void {
    this.admitted++;
    this.slotsInUse += slotsInUse;
  }

  succeed(duration: number): void {
    // Below a millisecond, a ratio of latencies is noise.
    const level = Math.log(Math.max(duration, 1));
    this.successes++;
    this.sum += level;
    this.sumOfSquares += level ** 2;
  }
}

interface Fall {
  readonly limit: number;
  readonly level: number;
  /** Set if the fall before this one did not lower the latency: the limit before that. */
  readonly limitBeforeVainFall: number | undefined;
}

/** Looks for the highest limit at which the dependency's latency stays near its base. */
export class LimitSearch {
  private base = Infinity;
  /** The round before this one, if its latency lowered the limit. */
  private lastFall: Fall | undefined = undefined;
  private limitBeforeProbe: number | undefined = undefined;
  private roundsSinceProbe = 0;

  /** The limit for the next round. The caller keeps it within its bounds. */
  after(round: LatencyRound, isAtMin: boolean): number {
    const { lastFall, limitBeforeProbe } = this;
    this.lastFall = undefined;
    this.limitBeforeProbe = undefined;
    if (isOverloaded(round)) return Math.floor(round.limit * FALL_ON_OVERLOAD);

    const { level, margin } = round.latency;
    this.base = Math.min(this.base, level + margin);
    if (limitBeforeProbe !== undefined) return limitBeforeProbe;
    if (round.usage < BUSY) return round.limit;

    const growth = level - this.base;
    if (growth - margin > GROWN) return this.afterGrowth(round, growth, lastFall, isAtMin);
    if (growth - margin > HOLDS) return this.stayOrProbe(round);

    const mayRise = round.usage >= FULL && round.overloads === 0;
    return mayRise ? Math.ceil(round.limit * RISE) : round.limit;
  }

  /** One fall in vain proves little: calls that were admitted before it may still queue at the dependency. */
  private afterGrowth(round: LatencyRound, growth: number, lastFall: Fall | undefined, isAtMin: boolean): number {
    const { limit, latency } = round;
    const vainFall = lastFall && !hasHelped(lastFall, round) ? lastFall : undefined;
    const isSlowerWhateverItsLoad = isAtMin || vainFall?.limitBeforeVainFall !== undefined;
    if (isSlowerWhateverItsLoad) {
      this.base = latency.level + latency.margin;
      return vainFall?.limitBeforeVainFall ?? limit;
    }

    this.lastFall = { limit, level: latency.level, limitBeforeVainFall: vainFall?.limit };
    // Past its capacity, a dependency's latency grows in step with the calls that it is given.
    return Math.floor(limit * Math.max(Math.exp(HOLDS - growth), DEEPEST_FALL));
  }

  private stayOrProbe({ limit }: LatencyRound): number {
    if (++this.roundsSinceProbe < ROUNDS_BETWEEN_PROBES) return limit;
    this.roundsSinceProbe = 0;
    this.limitBeforeProbe = limit;
    return Math.floor(limit * PROBE);
  }
}

function isOverloaded({ overloads, successes }: LatencyRound): boolean {
  return overloads >= FEWEST_OVERLOADS && overloads >= SHARE_OF_OVERLOADS * (overloads + successes);
}

/** Whether latency fell with the limit. Latency that still climbs counts too: the capacity may be falling faster. */
function hasHelped(before: Fall, { limit, latency }: LatencyRound): boolean {
  const expected = Math.log(before.limit / limit);
  return Math.abs(before.level - latency.level) > expected / 3;
}
