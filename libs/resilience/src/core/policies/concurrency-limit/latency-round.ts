/** Latencies are compared as logarithms, so that a few very slow calls do not speak for all. */
export interface Latency {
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
