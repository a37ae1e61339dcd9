import { setTimeout as sleep } from 'node:timers/promises';
import { propertyOf } from '../../core/failure/causes.js';
import { WouldDeadlockError } from '../embedded/pglite.store.js';
import type { ClaimedJob, RunEnd } from '../job-store.js';
import { type HistoryEntry, noteEntry } from '../run/history.js';
import type { JobDispatcher } from '../run/job-dispatcher.js';
import { type Lease, LEASE_LOST } from '../run/lease.js';
import { describeError, storableText } from '../storable.js';
import { bullmq } from './bullmq.js';
import type { StoreConnection } from './store-connection.js';
import {
  appId,
  FORMAT_VERSION,
  type LogEntry,
  readHistory,
  readSteps,
  stepEntry,
  type StoredJob,
  writeLog,
} from './stored-format.js';

const LONGEST_STACK = 4000;
const WRITE_AGAIN_MS = 500;

type AttemptEnd = Extract<RunEnd, { action: 'retry' | 'fail' }>;

/** What BullMQ is thrown for an attempt that is spent. Its text is safe to store, whatever the method threw. */
export class AttemptFailure extends Error {
  constructor(readonly end: AttemptEnd) {
    super();
    const error = end.action === 'retry' ? end.error : end.event.error;
    const warning = end.action === 'fail' && end.uncertain ? 'Uncertain: it may have had its effect. ' : '';
    this.message = warning + describeError(error);
    this.stack = this.message + framesOf(error);
  }
}

/** A stack without its first lines, which name the error and none of its causes. */
function framesOf(error: unknown): string {
  const stack = propertyOf(error, 'stack');
  if (typeof stack !== 'string') return '';
  const start = stack.indexOf('\n    at ');
  return start < 0 ? '' : storableText(stack.slice(start), LONGEST_STACK);
}

/** Translates: a BullMQ job into a `ClaimedJob`, and the end of its run into what BullMQ expects of a processor. */
export class JobProcessor {
  constructor(
    private readonly store: StoreConnection,
    private readonly lane: string,
    private readonly dispatcher: JobDispatcher,
    private readonly leaseMs: number,
    /** Aborts when the worker has closed. */
    private readonly closed: AbortSignal,
  ) {}

  /** `DelayedError` tells BullMQ to store nothing more of the run. */
  async process(job: StoredJob, lease: Lease): Promise<string | undefined> {
    const end = await this.dispatcher.dispatch(this.claim(job), lease);
    if (end.action === 'complete') return end.result;
    if (end.action === 'retry' || end.action === 'fail') throw new AttemptFailure(end);
    if (end.action === 'put-back') await job.moveToDelayed(Date.now() + end.waitMs, job.token);
    throw new bullmq.DelayedError();
  }

  /** For a success that the store did not take. The next worker to claim the job completes it without running it. */
  leaveResult(job: StoredJob, result: string | undefined): Promise<void> {
    return this.leaveWord(job, noteEntry(job.attemptsMade + 1, 'succeeded', result));
  }

  private claim(job: StoredJob): ClaimedJob {
    return {
      id: appId(job),
      type: job.data.type,
      args: job.data.args,
      context: job.data.context,
      trace: job.data.trace,
      unknownFormat: job.data.version === FORMAT_VERSION ? undefined : Number(job.data.version),
      attempt: job.attemptsMade + 1,
      enqueuedAt: job.timestamp,
      interruptions: job.stalledCounter,
      readHistory: async () => readHistory(await this.store.queue(this.lane), job.id!),
      record: (entry) => this.record(job, entry),
      leaveWord: (entry) => this.leaveWord(job, entry),
      readSteps: () => this.store.use((queue) => readSteps(queue, job.id!), this.lane),
      saveStep: (step) => this.leaveWord(job, stepEntry(job.attemptsMade + 1, step)),
    };
  }

  /** The store checks the lease on a change of state but not on a log, so it is asked first. */
  private async record(job: StoredJob, entry: HistoryEntry): Promise<void> {
    const isHeld = await job.extendLock(job.token!, this.leaseMs);
    if (!isHeld) throw LEASE_LOST;
    await writeLog(job, entry);
  }

  private async leaveWord(job: StoredJob, entry: LogEntry): Promise<void> {
    for (;;) {
      try {
        return await writeLog(job, entry);
      } catch (error) {
        if (error instanceof WouldDeadlockError) throw error;
        if (await wasRemoved(job)) return;
        this.store.report(error);
      }
      await sleep(WRITE_AGAIN_MS, undefined, { signal: this.closed });
    }
  }
}

async function wasRemoved(job: StoredJob): Promise<boolean> {
  const state = await job.getState().catch(() => undefined);
  return state === 'unknown';
}
