import type { Metrics } from '../../metrics/metrics.js';
import { waitAtMost } from '../../stores/timeouts.js';
import { isFromTheFuture, type Progress, type Success } from './progress.js';
import { type Schedule, Timetable, type Timing } from './schedule.js';

const SCRAPE_WAIT_MS = 1000;

/** How a schedule is doing, for the metrics and the dashboard. Times are in milliseconds since 1970. */
export interface ScheduleReport {
  readonly schedule: Schedule;
  /** The one in effect, which during a deploy may be a newer replica's. */
  readonly timing: Timing;
  readonly nextTick: number;
  /** The last that made a job. */
  readonly lastTick: number | undefined;
  readonly lastSuccess: Success | undefined;
  /** How long ago the first tick fell that no success has followed. Negative while it lies ahead. */
  readonly lateMs: number;
}

export function reportOn(
  schedule: Schedule,
  progress: Progress,
  success: Success | undefined,
  now: number,
): ScheduleReport {
  const { timing, since, lastEnqueued: lastTick } = progress;
  const timetable = schedule.timetable.is(timing) ? schedule.timetable : new Timetable(timing);
  const lastSuccess = success && isFromTheFuture(success, now) ? undefined : success;
  const firstOwed = timetable.after(Math.max(since, lastSuccess?.tick ?? 0));
  return { schedule, timing, nextTick: timetable.after(now), lastTick, lastSuccess, lateMs: now - firstOwed };
}

/** With the store down, the gauges go on from its last answer. */
export function publishScheduleGauges(metrics: Metrics, source: { report(): Promise<ScheduleReport[]> }): void {
  let last: ScheduleReport[] = [];
  let readAt = 0;
  let reading: Promise<void> | undefined;

  async function refresh(): Promise<void> {
    last = await source.report();
    readAt = performance.now();
  }

  function gauge(series: string, help: string, millisecondsOf: (report: ScheduleReport) => number): void {
    async function bySchedule(): Promise<[Record<string, string>, number][]> {
      reading ??= refresh().finally(() => (reading = undefined));
      // The store's own gauge tells of a failure.
      await waitAtMost(reading, SCRAPE_WAIT_MS).catch(() => {});
      return last.map((one) => [{ name: one.schedule.id }, millisecondsOf(one) / 1000]);
    }
    metrics.gauge(series, help, ['name'], bySchedule, 'max');
  }

  gauge(
    'resilience_jobs_schedule_last_success_timestamp_seconds',
    'When a job of the schedule last succeeded; 0 if none has.',
    ({ lastSuccess }) => lastSuccess?.at ?? 0,
  );
  gauge('resilience_jobs_schedule_next_due_timestamp_seconds', "The schedule's next tick.", ({ nextTick }) => nextTick);
  gauge(
    'resilience_jobs_schedule_late_seconds',
    'The age of the first tick that no success has followed.',
    ({ lateMs }) => Math.max(lateMs + performance.now() - readAt, 0),
  );
}
