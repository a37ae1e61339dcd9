import type { Job } from 'bullmq';
import type { JobAttempt } from '../api/job-status.js';
import {
  FORMAT_VERSION,
  type Payload,
  readHistory,
  requeue,
  type StoredJob,
  type StoredQueue,
} from '../bullmq/stored-format.js';
import { attemptsIn } from '../run/history.js';
import type { DashboardSource } from './source.js';

/** Why a job is not running, and until when. */
interface Wait {
  readonly reason: string;
  readonly dueAt: number | undefined;
}

/** A job as people should see it. bull-board reads it through `toJSON`, and acts on the job itself. */
export async function viewOfJob(job: StoredJob, queue: StoredQueue, source: DashboardSource): Promise<Job> {
  const isReadable = job.data.version === FORMAT_VERSION;
  const lastRun = isReadable ? attemptsIn(await readHistory(queue, job.id!)).at(-1) : undefined;
  const wait = await waitOf(job, lastRun, queue, source);
  const stored = job.toJSON();
  const shown = {
    ...stored,
    ...timesOf(job, wait),
    data: { waits: wait?.reason, ...(isReadable ? readable(job.data) : job.data) },
    stacktrace: errorsOf(stored.stacktrace ?? [], lastRun),
  };
  // bull-board's own retry would leave the attempts spent, and so grant only one more.
  return Object.assign(Object.create(job), { toJSON: () => shown, retry: () => requeue(job) });
}

async function waitOf(
  job: StoredJob,
  lastRun: JobAttempt | undefined,
  queue: StoredQueue,
  { store, catalog }: DashboardSource,
): Promise<Wait | undefined> {
  const state = await job.getState();
  if (state !== 'waiting' && state !== 'delayed') return undefined;

  const dueAt = await store.driver.readDueTime(queue.name, job.id!);
  if (await queue.isPaused()) return { dueAt, reason: 'for the lane to be resumed' };
  if (dueAt === undefined) return { dueAt, reason: 'for a free worker' };

  const wasPutBack = job.attemptsStarted > job.attemptsMade;
  const isUnknown = wasPutBack && lastRun?.outcome !== 'postponed' && !catalog.handlerOf(job.data.type);
  return { dueAt, reason: isUnknown ? 'for a worker that has this @Job; this instance does not' : whyDelayed(lastRun) };
}

function whyDelayed(lastRun: JobAttempt | undefined): string {
  if (lastRun?.outcome === 'postponed') return `postponed, with no attempt spent, by ${lastRun.error}`;
  if (lastRun?.outcome === 'retried') return `to be retried, after attempt ${lastRun.attempt} met ${lastRun.error}`;
  return 'for the time that it was scheduled for';
}

/** bull-board adds the delay to the time of the enqueue, and doubts it unless the options have the same. */
function timesOf(job: StoredJob, wait: Wait | undefined): object {
  if (wait?.dueAt === undefined) return {};
  const delay = wait.dueAt - job.timestamp;
  return { delay, opts: { ...job.opts, delay } };
}

function readable({ args, context, trace, ...rest }: Payload): object {
  const parse = (json: string | undefined): unknown => json && JSON.parse(json);
  return { ...rest, args: parse(args), context: parse(context), trace: parse(trace) };
}

/** Oldest first. A postponed run leaves no stack, and one stored by the first release lacks the causes. */
function errorsOf(stacks: string[], lastRun: JobAttempt | undefined): string[] {
  if (!lastRun || stacks.at(-1)?.includes(lastRun.error)) return stacks;
  return [...stacks, `${lastRun.outcome}: ${lastRun.error}`];
}
