export type RetryOutcome = 'success' | 'retried' | 'exhausted' | 'not_retried';

/** Upper bounds, in milliseconds. */
export const DURATION_BUCKETS = [5, 25, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, Infinity];

/** One pipeline's counts. They are plain numbers, which the metrics read at scrape time. */
export class CallStats {
  readonly attempts: Record<RetryOutcome, number> = { success: 0, retried: 0, exhausted: 0, not_retried: 0 };
  /** Calls by the first of {@link DURATION_BUCKETS} that they fit. */
  readonly durations = new Float64Array(DURATION_BUCKETS.length);
  totalDuration = 0;

  recordCall(duration: number): void {
    let bucket = 0;
    while (duration > DURATION_BUCKETS[bucket]!) bucket++;
    this.durations[bucket]!++;
    this.totalDuration += duration;
  }
}
