import { DelayedError } from 'bullmq';
import { propertyOf } from '../../core/failure/causes.js';
import { type JobAttempt, JobFailedEvent } from '../../nest/job-tokens.js';
import type { JobCatalog } from '../job-catalog.js';
import { describeError, storableText } from '../storable.js';
import { type Lease, LEASE_LOST, LEASE_MS } from './lease.js';
import { logger, type StoreConnection } from './store-connection.js';
import { appId, FORMAT_VERSION, readHistory, type StoredJob } from './stored-format.js';

/** A job that kills its worker must stop some time; one that only ran beside it, or met deploys, must not. */
const MOST_INTERRUPTIONS = 20;

/** What BullMQ is given for an attempt that threw: storable text, and either a wait or the job's end. */
export class AttemptFailure extends Error {
  readonly next: number | JobFailedEvent;

  constructor(error: unknown, next: number | JobFailedEvent) {
    super(describeError(error));
    const stack = propertyOf(error, 'stack');
    this.stack = typeof stack === 'string' ? storableText(stack, 4000) : this.message;
    this.next = next;
  }
}

/** Takes one job through one run. Throwing `DelayedError` tells BullMQ to store nothing more of the run. */
export class JobProcessor {
  private readonly strangers = new Set<string>();

  constructor(
    private readonly connection: StoreConnection,
    private readonly catalog: JobCatalog,
    private readonly giveUpAfter: number,
  ) {}

  async process(job: StoredJob, lease: Lease): Promise<string | undefined> {
    const handler = job.data.version === FORMAT_VERSION && this.catalog.handlers.get(job.data.type);
    if (!handler) return this.leave(job);
    if (job.stalledCounter > 0) await this.recordInterruptions(job);
    try {
      return await this.catalog.run(handler, job.data.args, job.attemptsMade + 1, lease);
    } catch (error) {
      if (lease.reason) return lease.reason === LEASE_LOST ? abandon(job) : putBack(job, 0);
      const verdict = handler.definition.judge(error, job.attemptsMade + 1);
      if (verdict.outcome === 'failed') return fail(job, error);
      if (verdict.outcome === 'postponed') return this.postpone(job, error, verdict.waitMs);
      await record(job, 'retried', error);
      logger.warn(`${titleOf(job)} attempt ${job.attemptsMade + 1} failed; retrying in ${verdict.waitMs}ms`);
      throw new AttemptFailure(error, verdict.waitMs);
    }
  }

  /** In a rolling deploy a worker that knows it is near; the longer none has come, the less often we look. */
  private leave(job: StoredJob): Promise<never> {
    const kind = `type ${JSON.stringify(job.data.type)} in format ${job.data.version}`;
    if (!this.strangers.has(kind)) logger.warn(`No @Job here runs ${kind}; such jobs are left for a worker that does`);
    this.strangers.add(kind);
    const waitMs = Math.min(1000 + (Date.now() - job.timestamp) / 100, 30_000);
    return putBack(job, Math.ceil(waitMs * (0.5 + Math.random())));
  }

  private async postpone(job: StoredJob, error: unknown, waitMs: number): Promise<never> {
    const round = sinceRequeue(await readHistory(await this.connection.queue(), job.id!));
    const since = round.find(({ outcome }) => outcome === 'postponed')?.at.getTime() ?? Date.now();
    const left = since + this.giveUpAfter - Date.now();
    if (left <= 0) return fail(job, error);
    // A day behind an open circuit is one entry, not thousands.
    if (round.at(-1)?.outcome !== 'postponed') await record(job, 'postponed', error);
    return putBack(job, Math.min(waitMs, left));
  }

  /** Counted here, since a job that BullMQ fails for stalling fails again on every requeue. */
  private async recordInterruptions(job: StoredJob): Promise<void> {
    const history = await readHistory(await this.connection.queue(), job.id!);
    const count = (entries: JobAttempt[]): number => entries.filter(({ outcome }) => outcome === 'interrupted').length;
    const fresh = job.stalledCounter - count(history);
    for (let done = 0; done < fresh; done++) await record(job, 'interrupted', new Error('Its worker lost the lease.'));
    if (count(sinceRequeue(history)) + fresh < MOST_INTERRUPTIONS) return;
    await fail(job, new Error(`Interrupted ${MOST_INTERRUPTIONS} times; it may be what ends its worker.`));
  }
}

/** Spends no attempt. */
export async function putBack(job: StoredJob, waitMs: number): Promise<never> {
  await job.moveToDelayed(Date.now() + waitMs, job.token);
  throw new DelayedError();
}

/** Arguments and messages may hold a customer's data: they are in the store, and not in the log. */
export const titleOf = (job: StoredJob): string => `Job ${job.data.type} ${JSON.stringify(appId(job))}`;

async function fail(job: StoredJob, error: unknown): Promise<never> {
  await record(job, 'failed', error);
  const event = new JobFailedEvent(appId(job), job.data.type, JSON.parse(job.data.args), error, job.attemptsMade + 1);
  throw new AttemptFailure(error, event);
}

/** The store checks the lease on a change of state but not on a log, so it is asked first. */
async function record(job: StoredJob, outcome: JobAttempt['outcome'], error: unknown): Promise<void> {
  if (!(await job.extendLock(job.token!, LEASE_MS))) abandon(job);
  const entry: JobAttempt = { at: new Date(), attempt: job.attemptsMade + 1, outcome, error: describeError(error) };
  await job.log(JSON.stringify(entry));
}

function abandon(job: StoredJob): never {
  logger.warn(`${titleOf(job)} lost its lease; it will run again`);
  throw new DelayedError();
}

function sinceRequeue(history: JobAttempt[]): JobAttempt[] {
  return history.slice(history.findLastIndex(({ outcome }) => outcome === 'failed') + 1);
}
