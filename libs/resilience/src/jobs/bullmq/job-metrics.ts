import type { Metrics } from '../../metrics/metrics.js';
import { DEFAULT_LANE, shownName } from '../lanes.js';
import type { Backlog } from '../stores/store-driver.js';
import { waitAtMost } from '../../stores/timeouts.js';
import type { StoreConnection } from './store-connection.js';
import { STATES, type StoredQueue } from './stored-format.js';

const SCRAPE_WAIT_MS = 1000;
/** Counting takes PostgreSQL longer with every job, so past this many a scrape gets the reading before it. */
const FEW_JOBS = 5000;
const RECOUNT_MANY_MS = 5000;

interface LaneReading {
  readonly lane: string;
  readonly counts: Backlog['counts'];
  readonly ageSeconds: number;
  readonly isPaused: boolean;
}

const NOT_YET_READ: LaneReading = { lane: DEFAULT_LANE, counts: {}, ageSeconds: 0, isPaused: false };

/** The gauges are read from the store, so every instance and every restart shows the same. */
export function publishJobGauges(metrics: Metrics, store: StoreConnection, name: string): void {
  const reader = new BacklogReader(store);

  function gauge(series: string, help: string, combine: 'min' | 'max', valueOf: () => Promise<number>): void {
    metrics.gauge(series, help, ['name'], async () => [[{ name }, await valueOf()]], combine);
  }

  function laneGauge(series: string, help: string, valueOf: (reading: LaneReading) => number): void {
    const byLane = async (): Promise<[Record<string, string>, number][]> =>
      (await reader.latest()).map((reading) => [{ name: shownName(name, reading.lane) }, valueOf(reading)]);
    metrics.gauge(series, help, ['name'], byLane, 'max');
  }

  async function countsByState(): Promise<[Record<string, string>, number][]> {
    return (await reader.latest()).flatMap(({ lane, counts }) =>
      Object.entries(STATES).map(([storedState, state]): [Record<string, string>, number] => [
        { name: shownName(name, lane), state },
        counts[storedState] ?? 0,
      ]),
    );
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
  laneGauge(
    'resilience_jobs_oldest_waiting_age_seconds',
    'How long the job that has waited longest has been due.',
    ({ ageSeconds }) => ageSeconds,
  );
  laneGauge('resilience_jobs_paused', '1 while the lane is paused.', ({ isPaused }) => Number(isPaused));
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
  private last = [NOT_YET_READ];
  private takenAt = -Infinity;
  private reading: Promise<unknown> | undefined;

  constructor(private readonly store: StoreConnection) {}

  async latest(): Promise<LaneReading[]> {
    const total = this.last.flatMap(({ counts }) => Object.values(counts)).reduce((sum, count) => sum + count, 0);
    if (total <= FEW_JOBS) {
      await waitAtMost(this.refresh(), SCRAPE_WAIT_MS);
    } else if (performance.now() - this.takenAt >= RECOUNT_MANY_MS) {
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
      const lanes = await this.store.use(() => this.store.lanes.all());
      this.last = await Promise.all(lanes.map((lane) => this.store.use((queue) => this.readLane(lane, queue), lane)));
      this.takenAt = performance.now();
    } catch (error) {
      this.store.report(error);
    }
  }

  private async readLane(lane: string, queue: StoredQueue): Promise<LaneReading> {
    const { counts, earliestDueAt = Infinity } = await this.store.driver.readBacklog(queue.name);
    const ageSeconds = Math.max(Date.now() - earliestDueAt, 0) / 1000;
    return { lane, counts, ageSeconds, isPaused: await queue.isPaused() };
  }
}
