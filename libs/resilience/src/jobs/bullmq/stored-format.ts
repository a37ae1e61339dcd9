import type { Job, JobsOptions, Queue } from 'bullmq';
import type { JobStatus } from '../api/job-status.js';
import type { NewJob } from '../base.scheduler.js';
import type { JobOrigin, StoredStep } from '../job-store.js';
import type { HistoryEntry } from '../run/history.js';
import { isRefusal } from './internals/refusal.js';

/** Stored jobs outlive releases. A change that an older worker would misread needs a higher version. */
export const FORMAT_VERSION = 1;

const ID_PREFIX = 'job-';
/** The worker counts the attempts, by the `@Job` of its own release, so BullMQ must never run out of them. */
const ENDLESS_ATTEMPTS = 2 ** 31 - 1;

/** `args` is JSON as text: a jsonb column would reorder its keys and refuse a NUL. */
export type Payload = { version: number; type: string; args: string } & JobOrigin;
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

function unescapeName(escaped: string): string {
  return escaped.replaceAll(/~(\w{4})/g, (_, hex) => String.fromCharCode(parseInt(hex, 16)));
}

/** BullMQ refuses ids that look like numbers, and on Redis an id such as `wait` would name one of its own keys. */
export function storedId(id: string | number): string {
  return ID_PREFIX + escapeName(String(id));
}

export function appId({ id }: StoredJob): string {
  return unescapeName(id!.slice(ID_PREFIX.length));
}

export function toStored({ id, type, args, context, trace, delay }: NewJob): [Payload, JobsOptions] {
  const payload = { version: FORMAT_VERSION, type, args, context, trace };
  const options = { jobId: storedId(id), delay, attempts: ENDLESS_ATTEMPTS, backoff: { type: 'resilience' } };
  return [payload, options];
}

/** It has the fields of a history entry too, since the first release reads every row as one. */
export interface StepEntry extends Omit<HistoryEntry, 'outcome'> {
  readonly outcome: 'step';
  readonly step: string;
}

export type LogEntry = HistoryEntry | StepEntry;

/** The history and the steps are the job's log, which BullMQ keeps through a requeue: one JSON object a row. */
export async function readLog(queue: StoredQueue, id: string): Promise<LogEntry[]> {
  const { logs } = await queue.getJobLogs(id);
  return logs.map((row) => {
    const entry = JSON.parse(row);
    return { ...entry, at: new Date(entry.at) };
  });
}

export async function writeLog(job: StoredJob, entry: LogEntry): Promise<void> {
  await job.log(JSON.stringify(entry));
}

export async function readHistory(queue: StoredQueue, id: string): Promise<HistoryEntry[]> {
  const log = await readLog(queue, id);
  return log.filter((entry) => entry.outcome !== 'step');
}

export async function readSteps(queue: StoredQueue, id: string): Promise<StoredStep[]> {
  const log = await readLog(queue, id);
  return log.filter((entry) => entry.outcome === 'step').map(({ step, result }) => ({ name: step, result }));
}

export function stepEntry(attempt: number, { name, result }: StoredStep): StepEntry {
  return { at: new Date(), attempt, outcome: 'step', error: '', step: name, result };
}

/** False when the job is not failed, or no longer there. */
export function requeue(job: StoredJob): Promise<boolean> {
  return wasInThatState(job.retry('failed', { resetAttemptsMade: true, resetAttemptsStarted: true }));
}

export async function reschedule(queue: StoredQueue, id: string, attempt: number, waitMs: number): Promise<void> {
  const job = await queue.getJob(storedId(id));
  if (job?.attemptsMade === attempt) await wasInThatState(job.changeDelay(waitMs));
}

async function wasInThatState(change: Promise<void>): Promise<boolean> {
  try {
    await change;
    return true;
  } catch (error) {
    if (isRefusal(error)) return false;
    throw error;
  }
}
