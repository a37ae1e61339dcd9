import type { Metrics } from '../../metrics/metrics.js';
import { waitAtMost } from '../../stores/timeouts.js';
import { DEFAULT_LANE, shownName } from '../jobs-settings.js';
import type { BacklogReader, BacklogReading, LaneBacklog } from './backlog.js';
import type { StoreConnection } from './store-connection.js';

const SCRAPE_WAIT_MS = 1000;

type Sample = [labels: Record<string, string>, value: number];

const EMPTY_LANE: LaneBacklog = {
  lane: DEFAULT_LANE,
  counts: { waiting: 0, delayed: 0, running: 0, succeeded: 0, failed: 0 },
  uncertain: 0,
  earliestDueAt: Infinity,
  isPaused: false,
  unclaimable: [],
};

/** The gauges are read from the store, so every instance and every restart shows the same. */
export function publishJobGauges(metrics: Metrics, store: StoreConnection, backlog: BacklogReader, name: string): void {
  /** A scrape does not wait while many jobs are counted, and gets the reading before. */
  async function latest(): Promise<BacklogReading> {
    const reading = backlog.read().catch(store.report);
    if (!backlog.isLarge) await waitAtMost(reading, SCRAPE_WAIT_MS);
    return backlog.last ?? { lanes: [EMPTY_LANE], abandoned: [] };
  }

  async function byLane(valueOf: (lane: LaneBacklog) => number): Promise<Sample[]> {
    const { lanes } = await latest();
    return lanes.map((one) => [{ name: shownName(name, one.lane) }, valueOf(one)]);
  }

  function laneGauge(series: string, help: string, valueOf: (lane: LaneBacklog) => number): void {
    metrics.gauge(series, help, ['name'], () => byLane(valueOf), 'max');
  }

  function statusGauge(series: string, help: string, combine: 'min' | 'max', valueOf: () => number): void {
    async function afterCheck(): Promise<Sample[]> {
      await waitAtMost(store.status.check(), SCRAPE_WAIT_MS);
      return [[{ name }, valueOf()]];
    }
    metrics.gauge(series, help, ['name'], afterCheck, combine);
  }

  async function countsByState(): Promise<Sample[]> {
    const { lanes } = await latest();
    return lanes.flatMap(({ lane, counts }) =>
      Object.entries(counts).map(([state, count]): Sample => [{ name: shownName(name, lane), state }, count]),
    );
  }

  async function unclaimable(): Promise<Sample[]> {
    const own = await byLane((lane) => lane.unclaimable.reduce((sum, { count }) => sum + count, 0));
    const abandoned = backlog.last?.abandoned ?? [];
    return [...own, ...abandoned.map(({ queue, count }): Sample => [{ name: queue }, count])];
  }

  metrics.gauge('resilience_jobs', 'Stored jobs, by state.', ['name', 'state'], countsByState, 'max');
  metrics.gauge('resilience_jobs_unclaimable', 'Jobs that no running worker can take.', ['name'], unclaimable, 'max');
  laneGauge('resilience_jobs_uncertain', 'Failed jobs that a person must settle.', ({ uncertain }) => uncertain);
  laneGauge(
    'resilience_jobs_oldest_waiting_age_seconds',
    'How long the job that has waited longest has been due.',
    ({ earliestDueAt }) => Math.max(Date.now() - earliestDueAt, 0) / 1000,
  );
  laneGauge('resilience_jobs_paused', '1 while the lane is paused.', ({ isPaused }) => Number(isPaused));
  statusGauge('resilience_jobs_store_up', '1 if jobs can be stored; at 0 the other gauges may be old.', 'min', () =>
    Number(store.status.isUp),
  );
  statusGauge(
    'resilience_jobs_clock_offset_seconds',
    "How far this instance's clock is ahead of the job store's.",
    'max',
    () => store.status.clockOffsetMs / 1000,
  );
  metrics.counter('resilience_jobs_store_outages_total', 'Times that the job store began to fail.', ['name'], () => [
    [{ name }, store.status.outages],
  ]);
}
