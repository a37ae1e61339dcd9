import { Logger } from '@nestjs/common';
import { DelayedError } from 'bullmq';
import { formatDuration } from '../../core/time/duration.js';
import { type JobAttempt, JobFailedEvent } from '../../nest/job-tokens.js';
import type { JobCatalog, JobHandler } from '../job-catalog.js';
import { encodeResult } from '../job-json.js';
import { describeError, describeStack } from '../stored-text.js';
import { LEASE_MS, LeaseLostError } from './leases.js';
import type { StoreConnection } from './store-connection.js';
import { appendHistory, appId, isReadable, readHistory, type StoredJob } from './stored-format.js';

/** A job that kills its worker must stop some time; one that only ran beside it, or met deploys, must not. */
const MOST_INTERRUPTIONS = 20;
const LEAVE_FOR_MS = { least: 1000, most: 30_000 };

/** What BullMQ is given for an attempt that threw: storable text, and either a wait or the job's end. */
export class AttemptFailure extends Error {
  constructor(
    error: unknown,
    readonly next: number | JobFailedEvent,
  ) {
    super(describeError(error));
    this.stack = describeStack(error);
  }
}

/** Takes one job through one run. Throwing `DelayedError` tells BullMQ to store nothing more of the run. */
export class JobProcessor {
  private readonly logger = new Logger('Jobs');
  private readonly strangers = new Set<string>();

  constructor(
    private readonly connection: StoreConnection,
    private readonly catalog: JobCatalog,
    private readonly giveUpAfter: number,
  ) {}

  async process(job: StoredJob, signal: AbortSignal): Promise<string | undefined> {
    const handler = isReadable(job.data) ? this.catalog.handlers.get(job.data.type) : undefined;
    if (!handler) return this.leave(job);
    if (job.stalledCounter > 0) await this.recordInterruptions(job);
    try {
      return encodeResult(await this.catalog.run(handler, JSON.parse(job.data.args), job.attemptsMade + 1, signal));
    } catch (error) {
      if (!signal.aborted) return this.settle(job, handler, error);
      if (signal.reason instanceof LeaseLostError) return this.abandon(job);
      return this.putBack(job, 0);
    }
  }

  /** Spends no attempt. */
  async putBack(job: StoredJob, waitMs: number): Promise<never> {
    await job.moveToDelayed(Date.now() + waitMs, job.token);
    throw new DelayedError();
  }

  /** In a rolling deploy a worker that knows it is near; the longer none has come, the less often we look. */
  private leave(job: StoredJob): Promise<never> {
    const stranger = `type ${JSON.stringify(job.data?.type)} in format ${JSON.stringify(job.data?.version)}`;
    if (!this.strangers.has(stranger)) {
      this.logger.warn(`No @Job here runs ${stranger}; such jobs are left for a worker that does`);
    }
    this.strangers.add(stranger);
    const waitMs = Math.min(LEAVE_FOR_MS.least + (Date.now() - job.timestamp) / 100, LEAVE_FOR_MS.most);
    return this.putBack(job, Math.ceil(waitMs * (0.5 + Math.random())));
  }

  private async settle(job: StoredJob, { definition }: JobHandler, error: unknown): Promise<never> {
    const verdict = definition.judge(error, job.attemptsMade + 1);
    if (verdict.outcome === 'failed') return this.fail(job, error);
    if (verdict.outcome === 'postponed') return this.postpone(job, error, verdict.waitMs);
    await this.record(job, 'retried', error);
    this.logger.warn(
      `${titleOf(job)} attempt ${job.attemptsMade + 1} failed; retrying in ${formatDuration(verdict.waitMs)}`,
    );
    throw new AttemptFailure(error, verdict.waitMs);
  }

  private async postpone(job: StoredJob, error: unknown, waitMs: number): Promise<never> {
    const round = sinceRequeue(await this.historyOf(job));
    const since = round.find(({ outcome }) => outcome === 'postponed')?.at.getTime() ?? Date.now();
    const left = since + this.giveUpAfter - Date.now();
    if (left <= 0) return this.fail(job, error);
    // A day behind an open circuit is one entry, not thousands.
    if (round.at(-1)?.outcome !== 'postponed') await this.record(job, 'postponed', error);
    return this.putBack(job, Math.min(waitMs, left));
  }

  private async fail(job: StoredJob, error: unknown): Promise<never> {
    await this.record(job, 'failed', error);
    const { type, args } = job.data;
    throw new AttemptFailure(
      error,
      new JobFailedEvent(appId(job), type, JSON.parse(args), error, job.attemptsMade + 1),
    );
  }

  /** Counted here, since a job that BullMQ fails for stalling fails again on every requeue. */
  private async recordInterruptions(job: StoredJob): Promise<void> {
    const history = await this.historyOf(job);
    const count = (entries: JobAttempt[]): number => entries.filter(({ outcome }) => outcome === 'interrupted').length;
    const unrecorded = job.stalledCounter - count(history);
    for (let done = 0; done < unrecorded; done++) {
      await this.record(job, 'interrupted', new Error('Its worker died, froze or lost the store.'));
    }
    if (count(sinceRequeue(history)) + unrecorded >= MOST_INTERRUPTIONS) {
      await this.fail(job, new Error(`Interrupted ${MOST_INTERRUPTIONS} times; it may be what ends its worker.`));
    }
  }

  /** The store checks the lease on a change of state but not on a log, so it is asked first. */
  private async record(job: StoredJob, outcome: JobAttempt['outcome'], error: unknown): Promise<void> {
    if (!(await job.extendLock(job.token!, LEASE_MS))) this.abandon(job);
    await appendHistory(job, { attempt: job.attemptsMade + 1, outcome, error: describeError(error) });
  }

  private abandon(job: StoredJob): never {
    this.logger.warn(`${titleOf(job)} lost its lease; it will run again`);
    throw new DelayedError();
  }

  private async historyOf(job: StoredJob): Promise<JobAttempt[]> {
    return readHistory(await this.connection.queue(), job.id!);
  }
}

/** Arguments and messages may hold a customer's data: they are in the store, and not in the log. */
export function titleOf(job: StoredJob): string {
  return `Job ${job.data.type} ${JSON.stringify(appId(job))}`;
}

function sinceRequeue(history: JobAttempt[]): JobAttempt[] {
  return history.slice(history.findLastIndex(({ outcome }) => outcome === 'failed') + 1);
}
