import { BullMQAdapter } from '@bull-board/api/bullMQAdapter';
import type { Job, Queue } from 'bullmq';
import { type LogEntry, readLog, type StoredQueue } from '../bullmq/stored-format.js';
import { shownName } from '../lanes.js';
import type { ScheduleReport } from '../recurring/schedule-report.js';
import { viewOfJob } from './job-view.js';
import type { DashboardSource } from './source.js';

type Result<Name extends 'getJobStatuses' | 'getJobSchedulers'> = Awaited<ReturnType<BullMQAdapter[Name]>>;

/** In the order of a job's life, and without BullMQ's states that our jobs never have. */
const TABS = ['delayed', 'waiting', 'active', 'failed', 'completed'] as const;

/** One lane, as bull-board shows it and acts on it. */
export class LaneView extends BullMQAdapter {
  override readonly allowCompletedRetries = false;

  constructor(
    readonly lane: string,
    private readonly storedQueue: StoredQueue,
    private readonly source: DashboardSource,
  ) {
    super(storedQueue as Queue);
  }

  override getName(): string {
    return shownName(this.source.settings.queue, this.lane);
  }

  override getJobStatuses(): Result<'getJobStatuses'> {
    return [...TABS];
  }

  override async getJob(id: string): Promise<Job | undefined> {
    const job = await super.getJob(id);
    return job && viewOfJob(job, this.storedQueue, this.source);
  }

  override async getJobs(...range: Parameters<BullMQAdapter['getJobs']>): Promise<Job[]> {
    const jobs = await super.getJobs(...range);
    const { store } = this.source;
    return Promise.all(jobs.map((job) => store.use(() => viewOfJob(job, this.storedQueue, this.source))));
  }

  override async getJobLogs(id: string): Promise<string[]> {
    const log = await readLog(this.storedQueue, id);
    return log.map((entry) => `${entry.at.toJSON()} attempt ${entry.attempt} ${describe(entry)}`);
  }

  /** bull-board would leave the delayed jobs. */
  override empty(): Promise<void> {
    return this.storedQueue.drain(true);
  }

  /** bull-board would leave those of the last five seconds. */
  override async clean(state: Parameters<BullMQAdapter['clean']>[0]): Promise<void> {
    await super.clean(state, 0);
  }

  override async getJobSchedulers(): Promise<Result<'getJobSchedulers'>> {
    return (await this.schedules()).map(({ schedule, timing, nextTick, lastSuccess }) => ({
      id: schedule.id,
      name: schedule.job.type,
      pattern: timing.cron,
      every: timing.every,
      tz: timing.timeZone,
      next: nextTick,
      lastRun: lastSuccess?.at,
    }));
  }

  override async getJobSchedulersCount(): Promise<number> {
    return (await this.schedules()).length;
  }

  private async schedules(): Promise<ScheduleReport[]> {
    const all = await this.source.schedules();
    return all.filter(({ schedule }) => schedule.job.lane === this.lane);
  }
}

function describe(entry: LogEntry): string {
  if (entry.outcome === 'step') return `finished the step ${entry.step}`;
  if (entry.outcome === 'isolated') return 'runs alone, in case it is what ends its worker';
  if (entry.outcome === 'succeeded') return 'succeeded, but too late for its lease';
  return `${entry.outcome}: ${entry.error}`;
}
