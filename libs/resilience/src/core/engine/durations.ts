/** Upper bounds, in milliseconds. */
export const DURATION_BUCKETS = [5, 25, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, Infinity];

/** How long callers waited. Plain numbers, which the metrics read at scrape time. */
export class Durations {
  /** A call counts in the first bucket that it fits. */
  readonly counts = new Float64Array(DURATION_BUCKETS.length);
  total = 0;

  record(duration: number): void {
    let bucket = 0;
    while (duration > DURATION_BUCKETS[bucket]!) bucket++;
    this.counts[bucket]!++;
    this.total += duration;
  }
}
