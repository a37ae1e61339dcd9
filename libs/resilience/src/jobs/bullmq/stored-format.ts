// How a job looks in BullMQ's tables and keys. What any release has stored must stay readable.
import type { Job, Queue } from 'bullmq';
import type { JobStatus } from '../api/job-scheduler.js';
import type { JobChange, JobOrigin, NewJob } from '../job-store.js';
import { type JournalEntry, mustBeReviewed } from '../journal.js';

export const PLAIN_FORMAT = 1;
/** A job that has effects. A worker that would not heed their notes does not know this format, and leaves the job. */
export const EFFECTS_FORMAT = 2;

/** How the reason of a job that failed as uncertain begins. */
export const UNCERTAIN_MARK = 'Uncertain: ';

const ID_PREFIX = 'job-';
/** The worker counts the attempts, by the `@Job` of its own release, so BullMQ must never run out of them. */
export const ENDLESS_ATTEMPTS = 2 ** 31 - 1;

/** `args` is JSON as text: a jsonb column would reorder its keys and refuse a NUL. */
export type Payload = { version: number; type: string; args: string } & JobOrigin;
export type BullmqJob = Job<Payload, string | undefined>;
export type StoredQueue = Queue<Payload, string | undefined>;

/** Our names for BullMQ's states. */
export const STATES: Record<string, JobStatus['state']> = {
  waiting: 'waiting',
  delayed: 'delayed',
  active: 'running',
  completed: 'succeeded',
  failed: 'failed',
};

export interface JobKey {
  readonly queue: string;
  readonly id: string;
}

/** `data` and `options` are JSON. */
export interface NewRow {
  readonly name: string;
  readonly data: string;
  readonly options: string;
  readonly addedAt: number;
  readonly dueAt: number | undefined;
}

export interface JobRow {
  readonly name: string;
  readonly data: Payload;
  /** By BullMQ's name. */
  readonly state: string;
  readonly attempts: number;
  readonly addedAt: number;
  readonly dueAt: number | undefined;
  readonly stack: string | undefined;
  readonly endedAt: number | undefined;
  readonly result: string | undefined;
  /** Without their results. */
  readonly log: string[];
  readonly revision: string;
}

/** Rows for the job's log, which holds its journal as one JSON object a row. */
export interface LogRows {
  readonly rows: string[];
  /** They move the job to `EFFECTS_FORMAT`. */
  readonly needsReview: boolean;
}

/** The steps that BullMQ cannot take atomically, each as one statement or script of ours. */
export interface JobRows {
  /** With `unlessLanes`, it is false too once the service has any lane but the default one. */
  insertIfAbsent(key: JobKey, row: NewRow, unlessLanes: boolean): Promise<boolean>;
  /** Takes the rows by their ids, and gives the ids that it added. */
  insertManyIfAbsent(queue: string, rows: Map<string, NewRow>, unlessLanes: boolean): Promise<string[]>;
  readType(key: JobKey): Promise<string | undefined>;
  read(key: JobKey): Promise<JobRow | undefined>;
  readLog(key: JobKey): Promise<string[]>;
  appendIfLeased(key: JobKey, token: string, log: LogRows): Promise<boolean>;
  /** The time tells the job from a later one with its id. */
  appendIfPresent(key: JobKey, addedAt: number, log: LogRows): Promise<boolean>;
  changeIfUnchanged(key: JobKey, revision: string, log: LogRows, change: JobChange): Promise<boolean>;
  replaceIfUnchanged(key: JobKey, revision: string, row: NewRow, logRow: string): Promise<boolean>;
}

/** Leaves only what is safe in a Redis key. */
export function escapeName(name: string): string {
  return name.replaceAll(/[^\w.-]/g, (unit) => `~${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function unescapeName(escaped: string): string {
  return escaped.replaceAll(/~(\w{4})/g, (_, hex) => String.fromCharCode(parseInt(hex, 16)));
}

/** BullMQ refuses ids that look like numbers, and on Redis an id such as `wait` would name one of its own keys. */
export function storedId(id: string | number): string {
  return ID_PREFIX + escapeName(String(id));
}

export function appId(stored: string): string {
  return unescapeName(stored.slice(ID_PREFIX.length));
}

export function unknownFormatOf({ version }: Payload): number | undefined {
  return version === PLAIN_FORMAT || version === EFFECTS_FORMAT ? undefined : Number(version);
}

export function toRow({ id, type, name, args, context, trace, delay, needsReview }: NewJob): NewRow {
  const payload: Payload = { version: needsReview ? EFFECTS_FORMAT : PLAIN_FORMAT, type, args, context, trace };
  const options = { jobId: storedId(id), delay, attempts: ENDLESS_ATTEMPTS, backoff: { type: 'resilience' } };
  const addedAt = Date.now();
  const dueAt = delay > 0 ? addedAt + delay : undefined;
  return { name, data: JSON.stringify(payload), options: JSON.stringify(options), addedAt, dueAt };
}

export function toLogRows(entries: readonly JournalEntry[] = []): LogRows {
  return { rows: entries.map((entry) => JSON.stringify(entry)), needsReview: mustBeReviewed(entries) };
}

export function toJournal(rows: string[]): JournalEntry[] {
  return rows.map((row) => {
    const entry = JSON.parse(row);
    return { ...entry, at: new Date(entry.at) };
  });
}
