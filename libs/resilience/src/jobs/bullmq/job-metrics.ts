import type { Metrics } from '../../metrics/metrics.js';
import type { Backlog } from '../stores/store-driver.js';
import { waitAtMost } from '../../stores/wait-at-most.js';
import type { StoreConnection } from './store-connection.js';
import { STATES } from './stored-format.js';

const SCRAPE_WAIT_MS = 1000;
/** Counting takes PostgreSQL longer with every job, so past this many a scrape gets the reading before it. */
const FEW_JOBS = 5000;
const RECOUNT_MANY_MS = 5000;

interface Reading {
  readonly counts: Backlog['counts'];
  readonly ageSeconds: number;
  readonly takenAt: number;
}

/** The gauges are read from the store, so every instance and every restart shows the same. */
export function publishJobGauges(metrics: Metrics, store: StoreConnection, name: string): void {
  const reader = new BacklogReader(store);

  function gauge(series: string, help: string, combine: 'min' | 'max', valueOf: () => Promise<number>): void {
    metrics.gauge(series, help, ['name'], async () => [[{ name }, await valueOf()]], combine);
  }

  async function countsByState(): Promise<[Record<string, string>, number][]> {
    const { counts } = await reader.latest();
    return Object.entries(STATES).map(([storedState, state]) => [{ name, state }, counts[storedState] ?? 0]);
  }

  async function ageSeconds(): Promise<number> {
    const reading = await reader.latest();
    return reading.ageSeconds;
  }

  async function isUp(): Promise<number> {
    await waitAtMost(store.status.check(), SCRAPE_WAIT_MS);
    return Number(store.status.isUp);
  }

  async function clockOffsetSeconds(): Promise<number> {
    await waitAtMost(store.status.check(), SCRAPE_WAIT_MS);
    return store.status.clock.offsetMs / 1000;
  }

  metrics.gauge('resilience_jobs', 'Stored jobs, by state.', ['name', 'state'], countsByState, 'max');
  gauge(
    'resilience_jobs_oldest_waiting_age_seconds',
    'How long the job that has waited longest has been due.',
    'max',
    ageSeconds,
  );
  gauge('resilience_jobs_store_up', '1 if jobs can be stored; at 0 the other gauges may be old.', 'min', isUp);
  gauge(
    'resilience_jobs_clock_offset_seconds',
    "How far this instance's clock is ahead of the job store's.",
    'max',
    clockOffsetSeconds,
  );
  metrics.counter('resilience_jobs_store_outages_total', 'Times that the job store began to fail.', ['name'], () => [
    [{ name }, store.status.outages],
  ]);
}

/** A scrape asks for the counts and the age at once, and they share one reading. */
class BacklogReader {
  private last: Reading = { counts: {}, ageSeconds: 0, takenAt: -Infinity };
  private reading: Promise<unknown> | undefined;

  constructor(private readonly store: StoreConnection) {}

  async latest(): Promise<Reading> {
    const total = Object.values(this.last.counts).reduce((sum, count) => sum + count, 0);
    if (total <= FEW_JOBS) {
      await waitAtMost(this.refresh(), SCRAPE_WAIT_MS);
    } else if (performance.now() - this.last.takenAt >= RECOUNT_MANY_MS) {
      void this.refresh();
    }
    return this.last;
  }

  private refresh(): Promise<unknown> {
    this.reading ??= this.read().finally(() => (this.reading = undefined));
    return this.reading;
  }

  private async read(): Promise<void> {
    try {
      const { counts, earliestDueAt = Infinity } = await this.store.use(() => this.store.driver.readBacklog());
      const ageSeconds = Math.max(Date.now() - earliestDueAt, 0) / 1000;
      this.last = { counts, ageSeconds, takenAt: performance.now() };
    } catch (error) {
      this.store.report(error);
    }
  }
}
