/** Running totals over a ring of buckets, so memory is fixed and a verdict needs no counting. */
export class SlidingWindow {
  calls = 0;
  readonly mostCalls: number;
  private failed = 0;
  private slow = 0;
  /** Three counts for each bucket: calls, failed, slow. */
  private readonly buckets: Uint32Array;
  private current = 0;
  private second = 0;

  /** A bucket is one call, or one second of the clock. */
  constructor(
    private readonly unit: 'calls' | 'seconds',
    private readonly size: number,
  ) {
    this.buckets = new Uint32Array(size * 3);
    this.mostCalls = unit === 'calls' ? size : Infinity;
  }

  get failureRate(): number {
    return this.calls && (this.failed * 100) / this.calls;
  }

  get slowCallRate(): number {
    return this.calls && (this.slow * 100) / this.calls;
  }

  /** Forgets what is too old at `now`. */
  moveTo(now: number): void {
    const gap = this.unit === 'seconds' ? Math.floor(now / 1000) - this.second : 0;
    if (gap <= 0) return;
    this.second += gap;
    for (let step = Math.min(gap, this.size); step > 0; step--) this.nextBucket();
  }

  record(now: number, failed = false, slow = false): void {
    if (this.unit === 'calls') this.nextBucket();
    else this.moveTo(now);
    this.count(1, failed ? 1 : 0, slow ? 1 : 0);
  }

  private nextBucket(): void {
    const { buckets } = this;
    const oldest = (this.current = (this.current + 3) % buckets.length);
    this.count(0 - buckets[oldest]!, 0 - buckets[oldest + 1]!, 0 - buckets[oldest + 2]!);
  }

  private count(calls: number, failed: number, slow: number): void {
    const { buckets, current } = this;
    this.calls += calls;
    this.failed += failed;
    this.slow += slow;
    buckets[current]! += calls;
    buckets[current + 1]! += failed;
    buckets[current + 2]! += slow;
  }
}
