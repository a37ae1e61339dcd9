/** Running totals over a ring of buckets, so memory is fixed and a verdict needs no counting. */
export abstract class SlidingWindow {
  calls = 0;
  failed = 0;
  slow = 0;
  /** Three counts for each bucket: calls, failed, slow. */
  private readonly buckets: Uint32Array;
  private current = 0;

  constructor(protected readonly size: number) {
    this.buckets = new Uint32Array(size * 3);
  }

  get failureRate(): number {
    return this.calls && (this.failed * 100) / this.calls;
  }

  get slowCallRate(): number {
    return this.calls && (this.slow * 100) / this.calls;
  }

  /** The most calls that it can hold. */
  abstract readonly capacity: number;

  /** Forgets what is too old at `now`. */
  abstract moveTo(now: number): void;

  abstract record(now: number, failed: boolean, slow: boolean): void;

  protected count(failed: boolean, slow: boolean): void {
    const { buckets, current } = this;
    this.calls++;
    buckets[current]!++;
    if (failed) {
      this.failed++;
      buckets[current + 1]!++;
    }
    if (slow) {
      this.slow++;
      buckets[current + 2]!++;
    }
  }

  protected nextBucket(): void {
    const { buckets } = this;
    const oldest = (this.current + 3) % buckets.length;
    this.calls -= buckets[oldest]!;
    this.failed -= buckets[oldest + 1]!;
    this.slow -= buckets[oldest + 2]!;
    buckets[oldest] = buckets[oldest + 1] = buckets[oldest + 2] = 0;
    this.current = oldest;
  }
}

/** The last `size` calls, however old. */
export class CountWindow extends SlidingWindow {
  readonly capacity = this.size;

  moveTo(): void {}

  record(_now: number, failed: boolean, slow: boolean): void {
    this.nextBucket();
    this.count(failed, slow);
  }
}

/** The calls of the current clock second and the `size - 1` seconds before it. */
export class TimeWindow extends SlidingWindow {
  readonly capacity = Infinity;
  private second = 0;

  moveTo(now: number): void {
    const second = Math.floor(now / 1000);
    for (let gap = Math.min(second - this.second, this.size); gap > 0; gap--) this.nextBucket();
    this.second = Math.max(second, this.second);
  }

  record(now: number, failed: boolean, slow: boolean): void {
    this.moveTo(now);
    this.count(failed, slow);
  }
}
