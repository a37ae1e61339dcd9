import { setTimeout as sleep } from 'node:timers/promises';
import type { BoundedLog } from '../../events/bounded-log.js';
import {
  afterClockJump,
  CONFIRM_EVERY_MS,
  decide,
  type Decision,
  firstProgress,
  isOutdated,
  type Look,
  MOST_TICKS_DUE,
  type Progress,
} from './progress.js';
import { type ScheduleMetadata, ScheduleRecords, type StoredProgress } from './schedule-records.js';
import { reportOn, type ScheduleReport } from './schedule-report.js';
import type { Schedule } from './schedule.js';

/** While ticks wait for their turn, or the store is down. */
const LOOK_AGAIN_MS = 200;

const OF_MISSED_TICKS = {
  'run-once': 'the latest runs',
  'run-all': `up to ${MOST_TICKS_DUE} of them run`,
  skip: 'they are skipped',
};

/** What schedules need of the job store. Each call fails within seconds while the store is down. */
export interface ScheduleStore {
  readonly metadata: ScheduleMetadata;
  /** The time on the store's clock. */
  now(): Promise<number>;
  enqueueTick(schedule: Schedule, tick: number): Promise<unknown>;
  isUnfinished(jobId: string): Promise<boolean>;
}

export interface CronSchedulerOptions {
  readonly schedules: () => Schedule[];
  readonly store: ScheduleStore;
  readonly onError: (error: unknown) => void;
  readonly log: BoundedLog;
}

type Times = Pick<Look, 'now' | 'replicaStartedAt'>;

/**
 * Turns ticks into jobs. Every replica runs one, with no leader: they agree through each schedule's stored progress.
 * All times are the store's, so an instance whose clock is wrong does no harm.
 */
export class CronScheduler {
  private readonly store: ScheduleStore;
  private readonly records: ScheduleRecords;
  /** On the store's clock, once that has been read. */
  private startedAt: number | undefined;

  constructor(private readonly options: CronSchedulerOptions) {
    this.store = options.store;
    this.records = new ScheduleRecords(options.store.metadata);
  }

  async run(stopping: AbortSignal): Promise<void> {
    const runningSince = performance.now();
    while (!stopping.aborted) {
      const waitMs = await this.lookAtAll(runningSince).catch(this.afterError);
      await sleep(Math.max(Math.ceil(waitMs), 0), undefined, { signal: stopping }).catch(() => {});
    }
  }

  async noteSuccess(jobId: string): Promise<void> {
    for (const schedule of this.options.schedules()) {
      const tick = schedule.tickOf(jobId);
      if (tick === undefined) continue;
      try {
        await this.records.noteSuccess(schedule.id, { tick, at: await this.store.now() });
      } catch (error) {
        this.options.onError(error);
      }
    }
  }

  /** Leaves out the schedules that are turned off, or that no replica has begun. */
  async report(): Promise<ScheduleReport[]> {
    const schedules = this.options.schedules();
    if (schedules.length === 0) return [];
    const { records, store } = this;
    const [stored, successes, now] = await Promise.all([records.readProgress(), records.readSuccesses(), store.now()]);
    return schedules
      .filter(({ id }) => stored.has(id))
      .map((schedule) => reportOn(schedule, stored.get(schedule.id)!.progress, successes.get(schedule.id), now))
      .filter(({ nextTick }) => nextTick < Infinity);
  }

  /** This and `look` give how long to wait before the next look. */
  private async lookAtAll(runningSince: number): Promise<number> {
    const schedules = this.options.schedules();
    if (schedules.length === 0) return CONFIRM_EVERY_MS;

    // In this order, so that progress which lies ahead of the time can only mean that the clock was set back.
    const stored = await this.records.readProgress();
    const now = await this.store.now();
    const readAt = performance.now();
    this.startedAt = Math.min(this.startedAt ?? Math.round(now - (readAt - runningSince)), now);

    const times = { now, replicaStartedAt: this.startedAt };
    const looks = schedules.map((schedule) => this.look(schedule, stored.get(schedule.id), times));
    const waits = await Promise.all(looks.map((look) => look.catch(this.afterError)));
    return Math.min(CONFIRM_EVERY_MS, ...waits) - (performance.now() - readAt);
  }

  private async look(schedule: Schedule, stored: StoredProgress | undefined, times: Times): Promise<number> {
    const { now, replicaStartedAt } = times;
    if (!stored) {
      await this.records.begin(schedule.id, firstProgress(schedule, replicaStartedAt));
      return 0;
    }
    if (await this.followClockJump(schedule, stored, now)) return 0;
    if (isOutdated(schedule, stored.progress, times)) return Infinity;

    const decided = await this.decideOnTicks(schedule, stored, times);
    const latest = decided && (await this.enqueueDue(schedule, decided));
    // Another replica changed the progress first.
    if (!latest) return 0;

    const { decidedUntil, timing, due } = latest.progress;
    const nextTick = schedule.timetable.after(decidedUntil);
    if (nextTick <= replicaStartedAt || !schedule.timetable.is(timing)) return LOOK_AGAIN_MS;
    return due.length > 0 ? Math.min(nextTick - now, LOOK_AGAIN_MS) : nextTick - now;
  }

  /** False if there has been none. */
  private async followClockJump(schedule: Schedule, stored: StoredProgress, now: number): Promise<boolean> {
    const progress = afterClockJump(stored.progress, now);
    if (!progress) return false;

    const replaced = await this.records.replace(schedule.id, stored, progress);
    if (replaced && progress.setBackFrom !== undefined) {
      const jump = `from ${timeOf(progress.setBackFrom)} to ${timeOf(now)}`;
      this.warn(schedule, `goes back ${jump}, the time on the store's clock`);
    }
    return true;
  }

  private async decideOnTicks(
    schedule: Schedule,
    stored: StoredProgress,
    times: Times,
  ): Promise<StoredProgress | undefined> {
    const isLastUnfinished = await this.mustWaitForLast(schedule, stored.progress);
    const decision = decide(schedule, stored.progress, { ...times, isLastUnfinished });
    if (!decision) return stored;

    const replaced = await this.records.replace(schedule.id, stored, decision.progress);
    if (replaced) this.logDecision(schedule, decision);
    return replaced;
  }

  private async enqueueDue(schedule: Schedule, stored: StoredProgress): Promise<StoredProgress | undefined> {
    const { progress } = stored;
    if (progress.due.length === 0 || (await this.mustWaitForLast(schedule, progress))) return stored;

    const ticks = schedule.overlap === 'allow' ? progress.due : progress.due.slice(0, 1);
    for (const tick of ticks) await this.store.enqueueTick(schedule, tick);
    const due = progress.due.slice(ticks.length);
    return this.records.replace(schedule.id, stored, { ...progress, due, lastEnqueued: ticks.at(-1) });
  }

  private async mustWaitForLast(schedule: Schedule, { lastEnqueued }: Progress): Promise<boolean> {
    if (schedule.overlap === 'allow' || lastEnqueued === undefined) return false;
    return this.store.isUnfinished(schedule.jobIdOf(lastEnqueued));
  }

  private logDecision(schedule: Schedule, { overlapping, firstMissed }: Decision): void {
    if (overlapping.length > 0) {
      this.warn(schedule, `skips its tick of ${timeOf(overlapping.at(-1)!)}: the job before it is unfinished`);
    } else if (firstMissed !== undefined) {
      this.warn(schedule, `has missed ticks since ${timeOf(firstMissed)}; ${OF_MISSED_TICKS[schedule.missed]}`);
    }
  }

  private warn({ id }: Schedule, text: string): void {
    const line = { source: `the schedule ${id}`, message: `Schedule ${id} ${text}`, fields: { schedule: id } };
    this.options.log.write({ level: 'warn', context: 'Jobs', ...line });
  }

  private readonly afterError = (error: unknown): number => {
    this.options.onError(error);
    return LOOK_AGAIN_MS;
  };
}

function timeOf(time: number): string {
  return new Date(time).toISOString();
}
