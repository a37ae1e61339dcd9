import { type Schedule, Timetable, type Timing } from './schedule.js';

/** `run-all` keeps the latest this many. */
export const MOST_TICKS_DUE = 1000;
/** A replica confirms its timing at least this often. */
export const CONFIRM_EVERY_MS = 5000;

const ABANDONED_AFTER_MS = 3 * CONFIRM_EVERY_MS;
/** A tick that a running replica finds later than this, after an outage of the store, counts as missed. */
const MISSED_AFTER_MS = 60_000;
/** A smaller step back of the store's clock, as after a failover, is waited out. */
const SET_BACK_AFTER_MS = 60_000;
/** A new replica leaves the ticks from before its start to the others for this long. Only then were they missed. */
const NEWCOMER_MS = 1000;

/** How far a schedule has come. It is stored, and replicas replace it whole. Times are on the store's clock. */
export interface Progress {
  readonly timing: Timing;
  /** Since when it has had this timing. */
  readonly since: number;
  /** When the newest replica with this timing started. */
  readonly setByReplicaOf: number;
  /** Each tick up to this time has been made due or been skipped. */
  readonly decidedUntil: number;
  /** Ticks to enqueue, oldest first. They are stored before that, so that every replica enqueues the same. */
  readonly due: readonly number[];
  readonly lastEnqueued?: number | undefined;
  /** What `decidedUntil` was when the clock was set back, until the clock is there again. */
  readonly setBackFrom?: number | undefined;
}

/** The newest tick whose job has succeeded, and when it did. */
export interface Success {
  readonly tick: number;
  readonly at: number;
}

export interface Times {
  readonly now: number;
  readonly replicaStartedAt: number;
}

interface Decision {
  readonly progress: Progress;
  /** Ticks that fell while the job before was unfinished, and will not run. */
  readonly overlapping: readonly number[];
  /** The first of the ticks that fell while no replica looked. */
  readonly firstMissed: number | undefined;
}

/** Nothing runs for the time before. */
export function firstProgress({ timetable }: Schedule, replicaStartedAt: number): Progress {
  const since = replicaStartedAt;
  return { timing: timetable.timing, since, setByReplicaOf: replicaStartedAt, decidedUntil: since, due: [] };
}

/**
 * The progress after a jump of the clock, or undefined if there has been none. We cannot tell which time was right.
 * If the earlier, the schedule must go on from now. If the later, the clock jumps again, and no tick was missed.
 */
export function afterClockJump(stored: Progress, now: number): Progress | undefined {
  const { decidedUntil, setBackFrom } = stored;
  if (setBackFrom !== undefined && now >= setBackFrom) {
    return { ...stored, decidedUntil: Math.max(decidedUntil, setBackFrom), setBackFrom: undefined };
  }
  if (decidedUntil - now < SET_BACK_AFTER_MS) return undefined;
  return {
    ...stored,
    since: Math.min(stored.since, now),
    setByReplicaOf: Math.min(stored.setByReplicaOf, now),
    decidedUntil: now,
    due: stored.due.filter((tick) => tick <= now),
    setBackFrom: decidedUntil,
  };
}

/** A clock was ahead when it was noted. It must not hide that today's ticks are late. */
export function isFromTheFuture({ tick }: Success, now: number): boolean {
  return tick - now >= SET_BACK_AFTER_MS;
}

/** During a deploy the newest replica's timing holds. If that replica is gone, as after a rollback, the others' does. */
export function isOutdated({ timetable }: Schedule, stored: Progress, look: Times): boolean {
  if (timetable.is(stored.timing)) return false;
  return look.replicaStartedAt < stored.setByReplicaOf && look.now - stored.decidedUntil < ABANDONED_AFTER_MS;
}

/** Decides on the ticks up to now. Undefined when there is nothing to store yet. */
export function decide(
  schedule: Schedule,
  stored: Progress,
  look: Times & { isLastUnfinished: boolean },
): Decision | undefined {
  const { now, replicaStartedAt } = look;
  const isRetimed = !schedule.timetable.is(stored.timing);
  // Up to the change, the ticks are those of the timing before it. A schedule that is turned off runs none of them.
  const isOff = schedule.timetable.after(now) === Infinity;
  const timetable = isRetimed && !isOff ? new Timetable(stored.timing) : schedule.timetable;

  const nextTick = timetable.after(stored.decidedUntil);
  const isConfirmed = now - stored.decidedUntil < CONFIRM_EVERY_MS && stored.setByReplicaOf >= replicaStartedAt;
  if (nextTick > now && isConfirmed && !isRetimed) return undefined;

  const missedUntil = Math.max(replicaStartedAt, now - MISSED_AFTER_MS);
  const firstMissed = nextTick <= missedUntil ? nextTick : undefined;
  if (firstMissed !== undefined && now - replicaStartedAt < NEWCOMER_MS) return undefined;

  const mostMissedToRun = { skip: 0, 'run-once': 1, 'run-all': MOST_TICKS_DUE }[schedule.missed];
  const ticks = [
    ...timetable.latestBetween(stored.decidedUntil, missedUntil, mostMissedToRun),
    ...timetable.between(Math.max(stored.decidedUntil, missedUntil), now),
  ];
  // A `run-all` schedule that is catching up skips nothing: its ticks wait their turn.
  const isCatchingUp = schedule.missed === 'run-all' && (firstMissed !== undefined || stored.due.length > 0);
  const overlaps = schedule.overlap === 'skip' && look.isLastUnfinished && !isCatchingUp;
  const due = overlaps ? stored.due : [...stored.due, ...ticks].slice(-MOST_TICKS_DUE);
  const progress: Progress = {
    ...stored,
    timing: schedule.timetable.timing,
    since: isRetimed ? now : stored.since,
    setByReplicaOf: isRetimed ? replicaStartedAt : Math.max(stored.setByReplicaOf, replicaStartedAt),
    decidedUntil: Math.max(stored.decidedUntil, now),
    due: isOff ? [] : due,
  };
  return { progress, overlapping: overlaps ? ticks : [], firstMissed };
}
