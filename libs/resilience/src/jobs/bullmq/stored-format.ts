// How a job looks in BullMQ's tables and keys. What any release has stored must stay readable.
import type { JobStatus } from '../api/job-scheduler.js';
import type { JobOrigin, NewJob } from '../job-store.js';
import { DEFAULT_LANE } from '../jobs-settings.js';
import type { JournalEntry } from '../journal.js';

export const PLAIN_FORMAT = 1;
/** A job that has effects. A worker that would not heed their notes does not know this format, and leaves the job. */
export const EFFECTS_FORMAT = 2;

/** How the reason of a job that failed as uncertain begins. */
export const UNCERTAIN_MARK = 'Uncertain: ';
/** Each lane is a queue to BullMQ. No service's own queue has this in its name, since a `~` in that is escaped. */
export const LANE_MARK = '~lane-';
const ID_PREFIX = 'job-';

/** The worker counts attempts and interruptions, by the `@Job` of its own release, so BullMQ must never run out. */
export const ENDLESS = 2 ** 31 - 1;

/** Our names for BullMQ's states. */
export const STATES: Record<string, JobStatus['state']> = {
  waiting: 'waiting',
  delayed: 'delayed',
  active: 'running',
  completed: 'succeeded',
  failed: 'failed',
};

/** `args` is JSON as text: a jsonb column would reorder its keys and refuse a NUL. */
type Payload = { version: number; type: string; args: string } & JobOrigin;

export interface JobKey {
  readonly queue: string;
  readonly id: string;
}

export interface JobRow extends JobKey {
  readonly name: string;
  readonly data: Payload;
  readonly state: string;
  readonly attempts: number;
  readonly enqueuedAt: number;
  readonly order: number;
  readonly failedReason?: string | null | undefined;
}

export interface WholeRow extends JobRow {
  readonly dueAt: number | undefined;
  readonly stack: string | undefined;
  readonly endedAt: number | undefined;
  readonly result: string | undefined;
  /** The journal, as one JSON object a row, without the results. */
  readonly log: string[];
  readonly revision: string;
}

export interface LeasedRow extends JobKey, Pick<JobRow, 'data' | 'attempts' | 'enqueuedAt'> {
  readonly token: string;
  readonly startedAt: number;
  readonly interruptions: number;
}

/** `data` and `options` are JSON. */
export interface NewRow extends Pick<NewJob, 'id' | 'name' | 'lane' | 'delay' | 'mayExist'> {
  readonly laneKey: string;
  readonly data: string;
  readonly options: string;
  readonly addedAt: number;
}

export function toRow(job: NewJob): NewRow {
  const { type, name, lane, args, context, trace, delay, mayExist } = job;
  const id = storedId(job.id);
  const version = job.needsReview ? EFFECTS_FORMAT : PLAIN_FORMAT;
  const data = JSON.stringify({ version, type, args, context, trace } satisfies Payload);
  const options = JSON.stringify({ jobId: id, delay, attempts: ENDLESS, backoff: { type: 'resilience' } });
  return { id, name, lane, laneKey: laneKeyOf(job), data, options, addedAt: Date.now(), delay, mayExist };
}

export function toJournal(rows: string[]): JournalEntry[] {
  return rows.map((row) => {
    const entry = JSON.parse(row);
    return { ...entry, at: new Date(entry.at) };
  });
}

export function unknownFormatOf({ version }: Payload): number | undefined {
  return version === PLAIN_FORMAT || version === EFFECTS_FORMAT ? undefined : Number(version);
}

/** Leaves only what is safe in a Redis key, and in an SQL literal. */
export function escapeName(name: string): string {
  return name.replaceAll(/[^\w.-]/g, (unit) => `~${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function unescapeName(escaped: string): string {
  return escaped.replaceAll(/~(\w{4})/g, (_, hex) => String.fromCharCode(parseInt(hex, 16)));
}

/** BullMQ refuses ids that look like numbers, and on Redis an id such as `wait` would name one of its own keys. */
export function storedId(id: string): string {
  return ID_PREFIX + escapeName(id);
}

export function appId(stored: string): string {
  return unescapeName(stored.slice(ID_PREFIX.length));
}

export function laneOf(queue: string): string {
  return queue.split(LANE_MARK)[1] ?? DEFAULT_LANE;
}

/** Under this key the metadata say that a type of job has been put in a lane, if that is not the default one. */
export function laneKeyOf({ type, lane }: Pick<NewJob, 'type' | 'lane'>): string {
  return `${lane}/${escapeName(type)}`;
}

/**
 * Leases run out during an outage, and the first check after it would hand out every job again, though its worker is
 * alive and about to save its result. So each store notes the time of the last check, and after a gap puts the next
 * one off for the grace. It does so through BullMQ's own limit on checks, which every worker of any release heeds.
 */
export function reclaimTiming(leaseMs: number): { intervalMs: number; gapMs: number; graceMs: number } {
  // Time enough for a worker to give up on a silent connection and to make another.
  const graceMs = Math.min(leaseMs, 10_000);
  return { intervalMs: Math.ceil(graceMs / 5), gapMs: Math.ceil(graceMs / 2), graceMs };
}
