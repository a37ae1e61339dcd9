import { setImmediate } from 'node:timers/promises';
import type { Metrics } from '../../metrics/metrics.js';
import { STATES } from './bullmq.store.js';
import { briefly } from './briefly.js';
import type { StoreConnection } from './store-connection.js';
import type { StoredJob, StoredQueue } from './stored-format.js';

/** Counting takes PostgreSQL longer with every job, so past this many a scrape gets the reading before it. */
const FEW_JOBS = 5000;
const RECOUNT_MANY_MS = 5000;
const SCRAPE_WAIT_MS = 1000;

const BULLMQ_STATES = Object.keys(STATES) as (keyof typeof STATES)[];

interface Reading {
  readonly counts: Record<string, number>;
  /** When the job that has waited longest fell due. */
  readonly dueAt: number;
  readonly at: number;
}

/** The jobs' series. The gauges are read from the store, so every instance and every restart shows the same. */
export class JobMetrics {
  private readonly exhausted = new Map<string, number>();
  private reading: Reading = { counts: {}, dueAt: Infinity, at: 0 };
  private storeIsUp = false;
  private refreshing: Promise<void> | undefined;
  private scraping: Promise<void> | undefined;

  constructor(
    private readonly connection: StoreConnection,
    metrics: Metrics,
    name: string,
  ) {
    const fresh = (series: () => [Record<string, string>, number][]) => () => this.forScrape().then(series);
    metrics.gauge(
      'resilience_jobs',
      'Stored jobs, by state.',
      ['name', 'state'],
      fresh(() => BULLMQ_STATES.map((state) => [{ name, state: STATES[state] }, this.reading.counts[state] ?? 0])),
    );
    metrics.gauge(
      'resilience_jobs_oldest_waiting_age_seconds',
      'How long ago the next job to run fell due.',
      ['name'],
      fresh(() => [[{ name }, Math.max(this.reading.at - this.reading.dueAt, 0) / 1000]]),
    );
    metrics.gauge(
      'resilience_jobs_store_up',
      '1 if the store answered; at 0 the other gauges are its last answer.',
      ['name'],
      fresh(() => [[{ name }, Number(this.storeIsUp)]]),
    );
    metrics.counter('resilience_jobs_exhausted_total', 'Jobs that failed for good in this process.', ['name'], () =>
      Array.from(this.exhausted, ([type, count]) => [{ name: type }, count] as const),
    );
  }

  countExhausted(type: string, count: number): void {
    this.exhausted.set(type, (this.exhausted.get(type) ?? 0) + count);
  }

  /** One scrape asks for each gauge, and they share one reading. */
  private forScrape(): Promise<void> {
    return (this.scraping ??= (async () => {
      const few = Object.values(this.reading.counts).reduce((sum, count) => sum + count, 0) <= FEW_JOBS;
      if (few || Date.now() - this.reading.at >= RECOUNT_MANY_MS) this.refreshing ??= this.refresh();
      if (few) await briefly(this.refreshing, SCRAPE_WAIT_MS);
      void setImmediate().then(() => (this.scraping = undefined));
    })());
  }

  private async refresh(): Promise<void> {
    try {
      this.reading = await this.connection.use(read);
      this.storeIsUp = true;
    } catch (error) {
      this.storeIsUp = false;
      this.connection.report(error);
    }
    this.refreshing = undefined;
  }
}

async function read(queue: StoredQueue): Promise<Reading> {
  // With no worker alive, a delayed job stays delayed past its time, and is as stuck as a waiting one.
  const [counts, next] = await Promise.all([
    queue.getJobCounts(...BULLMQ_STATES),
    queue.getJobs(['wait', 'delayed'], 0, 0, true),
  ]);
  return { counts, dueAt: Math.min(...next.map(dueAt)), at: Date.now() };
}

/** The store does not give a retry's time, so it is taken from the start of the run before it. */
function dueAt({ processedOn, delay, timestamp, opts }: StoredJob): number {
  return processedOn ? processedOn + (delay || 0) : timestamp + (opts.delay ?? 0);
}
