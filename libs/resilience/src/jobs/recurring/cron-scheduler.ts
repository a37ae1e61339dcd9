import { setTimeout as sleep } from 'node:timers/promises';
import type { BoundedLog } from '../../events/bounded-log.js';
import type { BaseScheduler } from '../base.scheduler.js';
import type { StoreConnection } from '../bullmq/store-connection.js';
import { isUncertain } from '../job-actions.js';
import {
  afterClockJump,
  CONFIRM_EVERY_MS,
  decide,
  firstProgress,
  isFromTheFuture,
  isOutdated,
  MOST_TICKS_DUE,
} from './progress.js';
import type { Progress, Success, Times } from './progress.js';
import { reportOn, type ScheduleReport } from './schedule-report.js';
import type { Schedule } from './schedule.js';

/** While ticks wait for their turn, or the store is down. */
const LOOK_AGAIN_MS = 200;

const OF_MISSED_TICKS = {
  'run-once': 'the latest runs',
  'run-all': `up to ${MOST_TICKS_DUE} of them run`,
  skip: 'they are skipped',
};

/** What the replicas keep in the store about each schedule. Each is JSON, and so is its key, the schedule's id. */
interface Records {
  schedules: Progress;
  successes: Success;
}

/**
 * Turns ticks into jobs. Every replica runs one, with no leader: they agree through each schedule's stored progress.
 * All times are the store's, so an instance whose clock is wrong does no harm.
 */
export class CronScheduler {
  /** On the store's clock, once that has been read. */
  private startedAt: number | undefined;

  constructor(
    private readonly jobs: BaseScheduler,
    private readonly connection: StoreConnection,
    private readonly log: BoundedLog,
  ) {}

  async run(stopping: AbortSignal): Promise<void> {
    const runningSince = performance.now();
    while (!stopping.aborted) {
      const waitMs = await this.lookAtAll(runningSince).catch(this.afterError);
      await sleep(Math.max(Math.ceil(waitMs), 0), undefined, { signal: stopping }).catch(() => {});
    }
  }

  /** Undefined for a job that is no tick. It never rejects. */
  noteSuccess(jobId: string): Promise<void> | undefined {
    for (const schedule of this.jobs.catalog.schedules) {
      const tick = schedule.tickOf(jobId);
      if (tick !== undefined) return this.keepNewestSuccess(schedule, tick).catch(this.connection.report);
    }
    return undefined;
  }

  /** Leaves out the schedules that are turned off, or that no replica has begun. */
  async report(): Promise<ScheduleReport[]> {
    const { schedules } = this.jobs.catalog;
    if (schedules.length === 0) return [];
    const [stored, successes, now] = await Promise.all([this.read('schedules'), this.read('successes'), this.now()]);
    return schedules
      .filter(({ id }) => stored.has(id))
      .map((schedule) => reportOn(schedule, stored.get(schedule.id)!, successes.get(schedule.id), now))
      .filter(({ nextTick }) => nextTick < Infinity);
  }

  /** This and `look` give how long to wait before the next look. */
  private async lookAtAll(runningSince: number): Promise<number> {
    const { schedules } = this.jobs.catalog;
    if (schedules.length === 0) return CONFIRM_EVERY_MS;

    // In this order, so that progress which lies ahead of the time can only mean that the clock was set back.
    const stored = await this.read('schedules');
    const now = await this.now();
    const readAt = performance.now();
    this.startedAt = Math.min(this.startedAt ?? Math.round(now - (readAt - runningSince)), now);

    const times = { now, replicaStartedAt: this.startedAt };
    const looks = schedules.map((one) => this.look(one, stored.get(one.id), times).catch(this.afterError));
    return Math.min(CONFIRM_EVERY_MS, ...(await Promise.all(looks))) - (performance.now() - readAt);
  }

  /** It looks again at once when another replica has changed the progress first. */
  private async look(schedule: Schedule, stored: Progress | undefined, times: Times): Promise<number> {
    const { now, replicaStartedAt } = times;
    if (!stored) {
      await this.add('schedules', schedule, firstProgress(schedule, replicaStartedAt));
      return 0;
    }

    const jumped = afterClockJump(stored, now);
    if (jumped) {
      const from = (await this.replace('schedules', schedule, stored, jumped))?.setBackFrom;
      if (from) this.warn(schedule, `goes back from ${timeOf(from)} to ${timeOf(now)}, the time on the store's clock`);
      return 0;
    }
    if (isOutdated(schedule, stored, times)) return Infinity;

    const decided = await this.decideOnTicks(schedule, stored, times);
    const latest = decided && (await this.enqueueDue(schedule, decided));
    if (!latest) return 0;

    const nextTick = schedule.timetable.after(latest.decidedUntil);
    if (nextTick <= replicaStartedAt || !schedule.timetable.is(latest.timing)) return LOOK_AGAIN_MS;
    return latest.due.length > 0 ? Math.min(nextTick - now, LOOK_AGAIN_MS) : nextTick - now;
  }

  private async decideOnTicks(schedule: Schedule, stored: Progress, times: Times): Promise<Progress | undefined> {
    const isLastUnfinished = await this.mustWaitForLast(schedule, stored);
    const decision = decide(schedule, stored, { ...times, isLastUnfinished });
    if (!decision) return stored;

    const { progress, overlapping, firstMissed } = decision;
    if (!(await this.replace('schedules', schedule, stored, progress))) return undefined;
    if (overlapping.length > 0) {
      this.warn(schedule, `skips its tick of ${timeOf(overlapping.at(-1)!)}: the job before it is unfinished`);
    } else if (firstMissed !== undefined) {
      this.warn(schedule, `has missed ticks since ${timeOf(firstMissed)}; ${OF_MISSED_TICKS[schedule.missed]}`);
    }
    return progress;
  }

  private async enqueueDue(schedule: Schedule, stored: Progress): Promise<Progress | undefined> {
    if (stored.due.length === 0 || (await this.mustWaitForLast(schedule, stored))) return stored;

    const ticks = schedule.overlap === 'allow' ? stored.due : stored.due.slice(0, 1);
    for (const tick of ticks) await this.jobs.enqueueTick(schedule, tick);
    const due = stored.due.slice(ticks.length);
    return this.replace('schedules', schedule, stored, { ...stored, due, lastEnqueued: ticks.at(-1) });
  }

  private async mustWaitForLast(schedule: Schedule, { lastEnqueued }: Progress): Promise<boolean> {
    if (schedule.overlap === 'allow' || lastEnqueued === undefined) return false;
    const job = await this.jobs.readJob(schedule.jobIdOf(lastEnqueued));
    if (!job || job.state === 'succeeded') return false;
    // An uncertain job may yet go on.
    return job.state !== 'failed' || isUncertain(job);
  }

  private async keepNewestSuccess(schedule: Schedule, tick: number): Promise<void> {
    const success = { tick, at: await this.now() };
    for (;;) {
      const known = await this.add('successes', schedule, success);
      const stands = known.tick === tick || (known.tick > tick && !isFromTheFuture(known, success.at));
      if (stands || (await this.replace('successes', schedule, known, success))) return;
    }
  }

  private now(): Promise<number> {
    return this.connection.use(() => this.connection.driver.probe());
  }

  private async read<Topic extends keyof Records>(topic: Topic): Promise<Map<string, Records[Topic]>> {
    const texts = await this.connection.use(() => this.connection.driver.metadata.read(topic));
    return new Map([...texts].map(([key, text]) => [JSON.parse(key), JSON.parse(text)]));
  }

  /** Gives the record that stands: this one, or another replica's. */
  private async add<T>(topic: keyof Records, { id }: Schedule, record: T): Promise<T> {
    const { metadata } = this.connection.driver;
    return JSON.parse(await this.connection.use(() => metadata.add(topic, JSON.stringify(id), JSON.stringify(record))));
  }

  /** Undefined if another replica has replaced it since it was read. */
  private async replace<T>(topic: keyof Records, { id }: Schedule, read: T, record: T): Promise<T | undefined> {
    const texts = [JSON.stringify(id), JSON.stringify(read), JSON.stringify(record)] as const;
    const isReplaced = await this.connection.use(() => this.connection.driver.metadata.replace(topic, ...texts));
    return isReplaced ? record : undefined;
  }

  private warn({ id }: Schedule, text: string): void {
    const line = { source: `the schedule ${id}`, message: `Schedule ${id} ${text}`, fields: { schedule: id } };
    this.log.write({ level: 'warn', context: 'Jobs', ...line });
  }

  private readonly afterError = (error: unknown): number => {
    this.connection.report(error);
    return LOOK_AGAIN_MS;
  };
}

function timeOf(time: number): string {
  return new Date(time).toISOString();
}
