// What we change in both of BullMQ's backends.
import { setTimeout as sleep } from 'node:timers/promises';
import type { MinimalJob, WorkerOptions } from 'bullmq';
import { propertyOf } from '../../../core/failure/causes.js';
import type { Backend } from '../../stores/store-driver.js';

/** The store answered that the job is gone, in another state, or another worker's. BullMQ gives those a negative code. */
export function isRefusal(error: unknown): boolean {
  const code = propertyOf(error, 'code');
  return typeof code === 'number' && code < 0;
}

const PAUSE_MS = 250;

type Saved = Awaited<ReturnType<Backend['moveToCompleted']>>;

/** Where a lease can run out with no other worker having taken the job, this takes it again. */
export type RetakeLease = (job: MinimalJob, token: string) => Promise<unknown>;

/**
 * When saving a job's end fails for any reason but a refused connection, BullMQ gives up, and the job runs again.
 * This tries until the store has taken it or refused it.
 */
export function keepSavingResults(backend: Backend, retakeLease?: RetakeLease): void {
  const complete = backend.moveToCompleted.bind(backend);
  const fail = backend.moveToFailed.bind(backend);

  // A repeat does not fetch the next job too: if its answer were lost, nobody would be running that one.
  backend.moveToCompleted = (job, result, keep, token, fetchNext) =>
    complete(job, result, keep, token, fetchNext).catch((error: unknown) =>
      repeat(error, job as MinimalJob, token, 'completed', () => complete(job, result, keep, token, false)),
    );

  backend.moveToFailed = (job, reason, keep, token, fetchNext, fields) =>
    fail(job, reason, keep, token, fetchNext, fields).catch((error: unknown) =>
      repeat(error, job as MinimalJob, token, 'failed', () => fail(job, reason, keep, token, false, fields)),
    );

  async function repeat(
    firstError: unknown,
    job: MinimalJob,
    token: string,
    state: 'completed' | 'failed',
    save: () => Promise<Saved>,
  ): Promise<Saved> {
    let error = firstError;
    let mayBeSaved = false;
    for (;;) {
      if (backend.closing || isUnstorable(error)) throw error;
      if (!isRefusal(error)) {
        mayBeSaved = true;
        backend.emit('error', error);
        await sleep(PAUSE_MS);
      }
      try {
        // An earlier try may have been stored, and only its answer lost.
        if (mayBeSaved && (await backend.getState(job.id!)) === state)
          return { result: undefined, finishedOn: Date.now() };
        await retakeLease?.(job, token);
        return await save();
      } catch (nextError) {
        if (isRefusal(nextError) && isRefusal(error)) throw nextError;
        error = nextError;
      }
    }
  }
}

/** PostgreSQL's class of errors for bad data, such as text that the database's encoding lacks. */
function isUnstorable(error: unknown): boolean {
  return /^22...$/.test(String(propertyOf(error, 'code')));
}

/** BullMQ leaves a failed renewal to its next round, by when a silent connection has used up most of the lease. */
export function repeatFailedRenewals(backend: Backend): void {
  const renew = backend.extendLocks.bind(backend);
  backend.extendLocks = async (ids, tokens, durationMs) => {
    try {
      return await renew(ids, tokens, durationMs);
    } catch (error) {
      backend.emit('error', error);
      await sleep(PAUSE_MS);
      return renew(ids, tokens, durationMs);
    }
  };
}

/** Time enough for a worker to give up on a silent connection and to make another. */
const LONGEST_GRACE_MS = 10_000;

export interface StallTiming {
  /** How often the workers look for jobs whose lease has run out. */
  readonly intervalMs: number;
  /** When no worker has looked for this long, the store was out of reach. */
  readonly gapMs: number;
  /** After such a gap, no job is taken from its worker for this long. */
  readonly graceMs: number;
}

/**
 * Leases run out during an outage, and BullMQ's first check after it would hand out every job again, though its
 * worker is alive and about to save its result. So each store notes the time of the last check, and after a gap puts
 * the next one off. It does so through BullMQ's own limit on checks, which every worker of any release heeds.
 */
export function stallTiming({ lockDuration = LONGEST_GRACE_MS }: Pick<WorkerOptions, 'lockDuration'>): StallTiming {
  const graceMs = Math.min(lockDuration, LONGEST_GRACE_MS);
  return { intervalMs: Math.ceil(graceMs / 5), gapMs: Math.ceil(graceMs / 2), graceMs: Math.ceil(graceMs) };
}

/**
 * BullMQ keeps no time at which a job came back to the waiting ones, so a long job that is taken from a dead
 * worker would seem late. Only a gauge reads that time, so a failure to note it fails nothing.
 */
export function noteWhenJobsReturn(backend: Backend, noteDueNow: (ids: string[]) => Promise<unknown>): void {
  const reclaimStalled = backend.moveStalledJobsToWait.bind(backend);

  backend.moveStalledJobsToWait = async () => {
    const ids = await reclaimStalled();
    if (ids.length > 0) await noteDueNow(ids).catch(() => {});
    return ids;
  };
}
