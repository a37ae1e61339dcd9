import type { Job, JobsOptions, Queue } from 'bullmq';
import type { JobAttempt, JobStatus } from '../../nest/job-tokens.js';
import type { NewJob } from '../base.scheduler.js';

/** Stored jobs outlive releases. A change that an older worker would misread needs a higher version. */
export const FORMAT_VERSION = 1;

/** `args` is JSON as text: a jsonb column would reorder its keys and refuse a NUL. */
export type Payload = { version: number; type: string; args: string };
export type StoredJob = Job<Payload, string | undefined>;
export type StoredQueue = Queue<Payload, string | undefined>;

/** Our names for BullMQ's states. */
export const STATES: Record<string, JobStatus['state']> = {
  waiting: 'waiting',
  delayed: 'delayed',
  active: 'running',
  completed: 'succeeded',
  failed: 'failed',
};

/** Leaves only what is safe in a Redis key and in the dashboard's URLs. */
export function escapeName(name: string): string {
  return name.replaceAll(/[^\w.-]/g, (unit) => `~${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** BullMQ refuses ids that look like numbers, and on Redis an id such as `wait` would name one of its own keys. */
export const storedId = (id: string | number): string => `job-${escapeName(String(id))}`;

export function appId({ id }: StoredJob): string {
  return id!.slice('job-'.length).replaceAll(/~(\w{4})/g, (_, unit) => String.fromCharCode(parseInt(unit, 16)));
}

export function toStored({ id, type, args, delay }: NewJob): [Payload, JobsOptions] {
  // The worker counts the attempts, by the `@Job` of its own release, so BullMQ must never run out of them.
  const options = { jobId: storedId(id), delay, attempts: 2 ** 31 - 1, backoff: { type: 'resilience' } };
  return [{ version: FORMAT_VERSION, type, args }, options];
}

/** The history is the job's log, which BullMQ keeps through a requeue: one JSON object a row. */
export async function readHistory(queue: StoredQueue, id: string): Promise<JobAttempt[]> {
  const { logs } = await queue.getJobLogs(id);
  return logs.map((row) => JSON.parse(row, (key, value) => (key === 'at' ? new Date(value) : value)));
}

/** False when the job is not failed, or no longer there: BullMQ gives those errors a negative code. */
export function requeue(job: StoredJob): Promise<boolean> {
  const retried = job.retry('failed', { resetAttemptsMade: true, resetAttemptsStarted: true }).then(() => true);
  return retried.catch((error) => (error.code < 0 ? false : Promise.reject(error)));
}
