import type { Job, JobsOptions, Queue } from 'bullmq';
import type { JobAttempt } from '../../nest/job-tokens.js';
import type { NewJob } from '../job-store.js';

// Stored jobs outlive releases. A change that an older worker would misread needs a higher version.
export const FORMAT_VERSION = 1;

export interface Payload {
  readonly version: number;
  readonly type: string;
  /** JSON as text: a jsonb column would reorder its keys and refuse a NUL. */
  readonly args: string;
}

export type StoredJob = Job<Payload, string | undefined>;
export type StoredQueue = Queue<Payload, string | undefined>;

/** BullMQ refuses ids that look like numbers, and on Redis an id such as `wait` would name one of its own keys. */
const ID_PREFIX = 'job-';

/** Leaves only what is safe in a Redis key and in the dashboard's URLs. */
export function escapeName(name: string): string {
  return name.replaceAll(/[^\w.-]/g, (unit) => `~${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function storedId(id: string): string {
  return ID_PREFIX + escapeName(id);
}

export function appId(job: StoredJob): string {
  const escaped = job.id!.slice(ID_PREFIX.length);
  return escaped.replaceAll(/~(\w{4})/g, (_, unit: string) => String.fromCharCode(parseInt(unit, 16)));
}

export function payloadOf({ type, args }: NewJob): Payload {
  return { version: FORMAT_VERSION, type, args };
}

/** The worker counts the attempts, by the `@Job` of its own release, so BullMQ must never run out of them. */
export function optionsOf({ id, delayMs }: NewJob): JobsOptions {
  return { jobId: storedId(id), delay: delayMs, attempts: 2 ** 31 - 1, backoff: { type: 'resilience' } };
}

export function isReadable(payload: Payload): boolean {
  return payload?.version === FORMAT_VERSION;
}

/** The history is the job's log, which BullMQ keeps through a requeue: one JSON object a row. */
export async function appendHistory(job: StoredJob, entry: Omit<JobAttempt, 'at'>): Promise<void> {
  await job.log(JSON.stringify({ at: new Date(), ...entry }));
}

export async function readHistory(queue: StoredQueue, id: string): Promise<JobAttempt[]> {
  const { logs } = await queue.getJobLogs(id);
  return logs.map((row) => JSON.parse(row, (key, value) => (key === 'at' ? new Date(value) : value)));
}
