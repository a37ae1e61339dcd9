import { setTimeout as sleep } from 'node:timers/promises';
import type { BoundedLog } from '../../events/bounded-log.js';
import type { ClaimedJob } from '../job-store.js';
import {
  CONFIRM_EVERY_MS,
  decide,
  type Decision,
  firstProgress,
  isOutdated,
  MOST_TICKS_DUE,
  type Progress,
} from './progress.js';
import type { ScheduleNotes, StoredProgress } from './schedule-notes.js';
import type { Schedule } from './schedule.js';

/** While ticks wait for their turn, or the store is down. */
const LOOK_AGAIN_MS = 200;

const OF_MISSED_TICKS = {
  'run-once': 'the latest runs',
  'run-all': `up to ${MOST_TICKS_DUE} of them run`,
  skip: 'they are skipped',
};

export interface TickerParts {
  readonly schedules: () => Schedule[];
  readonly notes: ScheduleNotes;
  readonly enqueue: (schedule: Schedule, tick: number) => Promise<unknown>;
  readonly isUnfinished: (jobId: string) => Promise<boolean>;
  readonly report: (error: unknown) => void;
  readonly log: BoundedLog;
}

/** StoreSemaphore ticks into jobs. Every replica runs one, with no leader: they agree through each schedule's stored progress. */
export class Ticker {
  private startedAt = 0;

  constructor(private readonly parts: TickerParts) {}

  async run(stopping: AbortSignal): Promise<void> {
    this.startedAt = Date.now();
    while (!stopping.aborted) {
      const wakeAt = await this.lookAtAll().catch((error: unknown) => this.afterError(error));
      await sleep(Math.max(wakeAt - Date.now(), 0), undefined, { signal: stopping }).catch(() => {});
    }
  }

  async noteSuccess({ id }: ClaimedJob): Promise<void> {
    for (const schedule of this.parts.schedules()) {
      const tick = schedule.tickOf(id);
      if (tick !== undefined) await this.parts.notes.noteSuccess(schedule.id, tick).catch(this.parts.report);
    }
  }

  /** This and `look` give the time to look again. */
  private async lookAtAll(): Promise<number> {
    const schedules = this.parts.schedules();
    const stored = schedules.length > 0 ? await this.parts.notes.readProgress() : undefined;
    const looks = schedules.map((schedule) => this.look(schedule, stored?.get(schedule.id)));
    const wakeTimes = await Promise.all(looks.map((look) => look.catch((error: unknown) => this.afterError(error))));
    return Math.min(Date.now() + CONFIRM_EVERY_MS, ...wakeTimes);
  }

  private async look(schedule: Schedule, read: StoredProgress | undefined): Promise<number> {
    const stored = read ?? (await this.parts.notes.begin(schedule.id, firstProgress(schedule, this.startedAt)));
    if (isOutdated(schedule, stored.progress, { now: Date.now(), replicaStartedAt: this.startedAt })) return Infinity;

    const decided = await this.decideOnTicks(schedule, stored);
    const latest = decided && (await this.enqueueDue(schedule, decided));
    // Another replica changed the progress first.
    if (!latest) return Date.now();

    const nextTick = schedule.timetable.after(latest.progress.decidedUntil);
    const soon = Date.now() + LOOK_AGAIN_MS;
    if (nextTick <= this.startedAt || !schedule.timetable.is(latest.progress.timing)) return soon;
    return latest.progress.due.length > 0 ? Math.min(nextTick, soon) : nextTick;
  }

  private async decideOnTicks(schedule: Schedule, stored: StoredProgress): Promise<StoredProgress | undefined> {
    const isLastUnfinished = await this.mustWaitForLast(schedule, stored.progress);
    const decision = decide(schedule, stored.progress, {
      now: Date.now(),
      replicaStartedAt: this.startedAt,
      isLastUnfinished,
    });
    if (!decision) return stored;

    const replaced = await this.parts.notes.replace(schedule.id, stored, decision.progress);
    if (replaced) this.tell(schedule, decision);
    return replaced;
  }

  private async enqueueDue(schedule: Schedule, stored: StoredProgress): Promise<StoredProgress | undefined> {
    const { progress } = stored;
    if (progress.due.length === 0 || (await this.mustWaitForLast(schedule, progress))) return stored;

    const ticks = schedule.overlap === 'allow' ? progress.due : progress.due.slice(0, 1);
    for (const tick of ticks) await this.parts.enqueue(schedule, tick);
    const due = progress.due.slice(ticks.length);
    return this.parts.notes.replace(schedule.id, stored, { ...progress, due, lastEnqueued: ticks.at(-1) });
  }

  private async mustWaitForLast(schedule: Schedule, { lastEnqueued }: Progress): Promise<boolean> {
    if (schedule.overlap === 'allow' || lastEnqueued === undefined) return false;
    return this.parts.isUnfinished(schedule.jobIdOf(lastEnqueued));
  }

  private tell(schedule: Schedule, { overlapping, firstMissed }: Decision): void {
    const timeOf = (tick: number): string => new Date(tick).toISOString();
    if (overlapping.length > 0) {
      this.warn(schedule, `skips its tick of ${timeOf(overlapping.at(-1)!)}: the job before it is unfinished`);
    } else if (firstMissed !== undefined) {
      this.warn(schedule, `has missed ticks since ${timeOf(firstMissed)}; ${OF_MISSED_TICKS[schedule.missed]}`);
    }
  }

  private warn({ id }: Schedule, text: string): void {
    const line = { source: `the schedule ${id}`, message: `Schedule ${id} ${text}`, fields: { schedule: id } };
    this.parts.log.write({ level: 'warn', context: 'Jobs', ...line });
  }

  private afterError(error: unknown): number {
    this.parts.report(error);
    return Date.now() + LOOK_AGAIN_MS;
  }
}
