import type { Metrics } from '../../metrics/metrics.js';
import { briefly, type StoreConnection } from './store-connection.js';
import { STATES, type StoredJob, type StoredQueue } from './stored-format.js';

/** Counting takes PostgreSQL longer with every job, so past this many a scrape gets the reading before it. */
const FEW_JOBS = 5000;
const RECOUNT_MANY_MS = 5000;

/** The gauges are read from the store, so every instance and every restart shows the same. */
export function publishJobGauges(metrics: Metrics, connection: StoreConnection, name: string): void {
  let last = { counts: {} as Record<string, number>, ageSeconds: 0, at: 0, up: 0 };
  let reading: Promise<unknown> | undefined;

  async function read(queue: StoredQueue): Promise<void> {
    const counts = await queue.getJobCounts();
    // With no worker alive, a delayed job stays delayed past its time, and is as stuck as a waiting one.
    const next = await queue.getJobs(['wait', 'delayed'], 0, 0, true);
    const ageSeconds = Math.max(0, ...next.map((job) => Date.now() - dueAt(job))) / 1000;
    last = { counts, ageSeconds, at: Date.now(), up: 1 };
  }

  /** A scrape asks for all the gauges at once, and they share one reading. */
  async function latest(): Promise<typeof last> {
    const few = Object.values(last.counts).reduce((sum, count) => sum + count, 0) <= FEW_JOBS;
    if (!few && Date.now() - last.at < RECOUNT_MANY_MS) return last;
    reading ??= connection
      .use(read)
      .catch(() => (last.up = 0))
      .finally(() => (reading = undefined));
    if (few) await briefly(reading, 1000);
    return last;
  }

  metrics.gauge('resilience_jobs', 'Stored jobs, by state.', ['name', 'state'], async () => {
    const { counts } = await latest();
    return Object.entries(STATES).map(([theirs, state]) => [{ name, state }, counts[theirs] ?? 0] as const);
  });
  const single = (series: string, help: string, field: 'ageSeconds' | 'up'): void =>
    metrics.gauge(series, help, ['name'], async () => [[{ name }, (await latest())[field]]]);
  single('resilience_jobs_oldest_waiting_age_seconds', 'How long ago the next job to run fell due.', 'ageSeconds');
  single('resilience_jobs_store_up', '1 if the store answered; at 0 the other gauges are its last answer.', 'up');
}

/** The store does not give a retry's time, so it is taken from the start of the run before it. */
function dueAt({ processedOn, delay, timestamp, opts }: StoredJob): number {
  return processedOn ? processedOn + (delay || 0) : timestamp + (opts.delay ?? 0);
}
