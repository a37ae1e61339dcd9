import type { Metrics } from '../../metrics/metrics.js';
import { waitAtMost } from '../../stores/timeouts.js';
import type { Progress } from './progress.js';
import type { ScheduleNotes, Success } from './schedule-notes.js';
import type { Schedule } from './schedule.js';
import { Timetable, type Timing } from './timetable.js';

const SCRAPE_WAIT_MS = 1000;

/** How a schedule is doing, for the metrics and the dashboard. Times are in milliseconds since 1970. */
export interface ScheduleReport {
  readonly schedule: Schedule;
  /** The one in effect, which during a deploy may be a newer replica's. */
  readonly timing: Timing;
  readonly nextTick: number;
  readonly lastSuccess: Success | undefined;
  /** The first tick that no success has followed. */
  readonly owedSince: number;
}

/** Leaves out the schedules that are turned off, or that no replica has begun. */
export async function reportOn(schedules: Schedule[], notes: ScheduleNotes): Promise<ScheduleReport[]> {
  if (schedules.length === 0) return [];
  const [stored, successes] = await Promise.all([notes.readProgress(), notes.readSuccesses()]);
  return schedules.flatMap((schedule) => {
    const progress = stored.get(schedule.id)?.progress;
    const report = progress && reportOf(schedule, progress, successes.get(schedule.id));
    return report && report.nextTick < Infinity ? [report] : [];
  });
}

function reportOf(schedule: Schedule, { timing, since }: Progress, lastSuccess: Success | undefined): ScheduleReport {
  const timetable = schedule.timetable.is(timing) ? schedule.timetable : new Timetable(timing);
  const owedSince = timetable.after(Math.max(since, lastSuccess?.tick ?? 0));
  return { schedule, timing, nextTick: timetable.after(Date.now()), lastSuccess, owedSince };
}

/** With the store down, the gauges go on from its last answer. */
export function publishScheduleGauges(
  metrics: Metrics,
  read: () => Promise<ScheduleReport[]>,
  report: (error: unknown) => void,
): void {
  let last: ScheduleReport[] = [];
  let reading: Promise<void> | undefined;

  async function refresh(): Promise<void> {
    try {
      last = await read();
    } catch (error) {
      report(error);
    }
    reading = undefined;
  }

  function gauge(series: string, help: string, millisecondsOf: (report: ScheduleReport) => number): void {
    async function bySchedule(): Promise<[Record<string, string>, number][]> {
      reading ??= refresh();
      await waitAtMost(reading, SCRAPE_WAIT_MS);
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
    ({ owedSince }) => Math.max(Date.now() - owedSince, 0),
  );
}
