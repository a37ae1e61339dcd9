import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkerOptions } from 'bullmq';
import { propertyOf } from '../../../core/failure/causes.js';
import { waitAtMost } from '../../../stores/timeouts.js';
import { WouldDeadlockError } from '../../embedded/pglite.store.js';
import type { Claimant, ClaimedJob, RunEnd } from '../../job-store.js';
import type { JournalEntry } from '../../journal.js';
import { Lease, LEASE_LOST } from '../../run/lease.js';
import { errorAsText, storableText } from '../../storable.js';
import { bullmq } from '../bullmq.js';
import type { StoreConnection } from '../store-connection.js';
import {
  appId,
  type BullmqJob,
  EFFECTS_FORMAT,
  type Payload,
  toJournal,
  toLogRows,
  UNCERTAIN_MARK,
  unknownFormatOf,
} from '../stored-format.js';
import { isRefusal, stallTiming } from './backend-repairs.js';

const ASK_AGAIN_MS = 500;
const LONGEST_WAIT_SECONDS = 5;
const LONGEST_STACK = 4000;
const NO_RETRY = -1;
/** BullMQ's types leave out that there may be none. */
const NO_NEXT_JOB = undefined as never;

type Result = string | undefined;

interface LaneOptions {
  readonly concurrency: number;
  readonly leaseMs: number;
}

/** What BullMQ is thrown for an attempt that is spent. Its text is safe to store, whatever the method threw. */
class AttemptFailure extends Error {
  constructor(
    readonly job: ClaimedJob,
    readonly end: Extract<RunEnd, { action: 'retry' | 'fail' }>,
  ) {
    super();
    const mark = end.action === 'fail' && end.uncertain ? `${UNCERTAIN_MARK}it may have had its effect. ` : '';
    this.message = mark + errorAsText(end.error);
    this.stack = this.message + framesOf(end.error);
  }
}

/** BullMQ's worker for one lane. It hands out each job as a `ClaimedJob`, and translates its `RunEnd` for BullMQ. */
export class LaneWorker extends bullmq.Worker<Payload, Result> {
  /** By the stored id. */
  readonly leases = new Map<string, Lease>();
  private readonly leaseMs: number;
  /** Of jobs that have succeeded. */
  private unsavedResults = 0;
  private finished: Promise<void> | undefined;
  private hasDrained = false;

  constructor(
    queueName: string,
    private readonly store: StoreConnection,
    private readonly claimant: Claimant,
    options: LaneOptions,
  ) {
    const { driver } = store;
    super(
      queueName,
      (job) => this.runLeased(job),
      bullmqOptions(options, driver.connectionFor(queueName)),
      driver.createBackend,
    );
    this.leaseMs = options.leaseMs;

    this.on('error', (error) => {
      const isLostLease = isRefusal(error) || error.message.startsWith('could not renew lock');
      if (!isLostLease) store.report(error);
    });
    this.on('locksRenewed', ({ jobIds }) => {
      for (const id of jobIds) this.leases.get(id)?.renewed();
    });
    this.on('lockRenewalFailed', (jobIds) => {
      for (const id of jobIds) this.leases.get(id)?.end(LEASE_LOST);
    });
    this.on('failed', (_job, error) => {
      if (error instanceof AttemptFailure && error.end.action === 'fail') {
        void claimant.failureStored(error.job, error.end);
      }
    });
  }

  /** On PostgreSQL it is an hour, which a wake-up lost in a restart would add to a job's wait. */
  override get maximumBlockTimeout(): number {
    return LONGEST_WAIT_SECONDS;
  }

  start(): void {
    this.finished = this.run().catch(this.store.report);
  }

  endLeases(reason: unknown): void {
    for (const lease of this.leases.values()) lease.end(reason);
  }

  async drain(graceOver: Promise<unknown>): Promise<void> {
    await this.pause(true);
    this.stopWaitingForJobs().catch(this.store.report);

    // A result that waits for the store gets the grace too, since its job would otherwise run again.
    if (this.leases.size > 0 || this.unsavedResults > 0) await Promise.race([this.finished, graceOver]);
    await waitAtMost(this.finished);
    this.hasDrained = true;
    await waitAtMost(this.close(true));
  }

  /** BullMQ pauses only after a refused connection. On any other error it would ask again at once, for ever. */
  protected override async moveToActive(token: string, name?: string): Promise<BullmqJob> {
    try {
      const job = await super.moveToActive(token, name);
      this.store.status.claimSucceeded();
      return job;
    } catch (error) {
      await this.delay(ASK_AGAIN_MS);
      throw error;
    }
  }

  /** BullMQ would take a refused success for a failed attempt, and the job would run again. */
  protected override async handleCompleted(
    result: Result,
    job: BullmqJob,
    token: string,
    mayFetchNext?: () => boolean,
  ): Promise<BullmqJob> {
    this.unsavedResults++;
    try {
      return await super.handleCompleted(result, job, token, mayFetchNext);
    } catch {
      await this.claimant.resultRefused(this.claim(job), result);
      return NO_NEXT_JOB;
    } finally {
      this.unsavedResults--;
    }
  }

  /** `DelayedError` tells BullMQ to store nothing more of the run. */
  private async runLeased(job: BullmqJob): Promise<Result> {
    const claimed = this.claim(job);
    const { lease } = claimed;
    lease.renewed();
    this.leases.set(job.id!, lease);
    try {
      const end = await this.claimant.run(claimed);
      if (end.action === 'complete') return end.result;
      if (end.action === 'retry' || end.action === 'fail') throw new AttemptFailure(claimed, end);
      if (end.action === 'postpone') await job.moveToDelayed(Date.now() + end.waitMs, job.token);
    } catch (error) {
      if (error instanceof AttemptFailure) throw error;
      // The store failed, not the job: it counts as interrupted when its lease runs out, and spends no attempt.
      this.emit('error', error as Error);
    } finally {
      lease.release();
      if (this.leases.get(job.id!) === lease) this.leases.delete(job.id!);
    }
    throw new bullmq.DelayedError();
  }

  private claim({ id, data, token, timestamp, attemptsMade, stalledCounter }: BullmqJob): ClaimedJob {
    const { jobs } = this.store.driver;
    const key = { queue: this.name, id: id! };
    const lease = new Lease(this.leaseMs);

    const appendIfLeased = (entries: readonly JournalEntry[]): Promise<boolean> => {
      const log = toLogRows(entries);
      // A note that is written twice does no harm, and the effect can wait.
      return this.persist(
        () => jobs.appendIfLeased(key, token!, log),
        () => log.needsReview && !lease.endedBy,
      );
    };
    const appendIfPresent = async (entries: readonly JournalEntry[]): Promise<void> => {
      await this.persist(() => jobs.appendIfPresent(key, timestamp, toLogRows(entries)));
    };
    return {
      id: appId(id!),
      type: data.type,
      args: data.args,
      context: data.context,
      trace: data.trace,
      needsReview: data.version === EFFECTS_FORMAT,
      unknownFormat: unknownFormatOf(data),
      attempt: attemptsMade + 1,
      enqueuedAt: timestamp,
      interruptions: stalledCounter,
      lease,
      readJournal: async () => toJournal(await this.store.use(() => jobs.readLog(key))),
      appendIfLeased,
      appendIfPresent,
    };
  }

  /** Writes until the store has answered. */
  private async persist(write: () => Promise<boolean>, mayRepeat = () => true): Promise<boolean> {
    for (;;) {
      try {
        return await write();
      } catch (error) {
        if (error instanceof WouldDeadlockError || this.hasDrained || !mayRepeat()) throw error;
        this.store.report(error);
      }
      await sleep(ASK_AGAIN_MS, undefined, { ref: false });
    }
  }

  /** Ends the wait for a next job. BullMQ takes that for a fault, and would reconnect even after the close. */
  private stopWaitingForJobs(): Promise<void> {
    const backend = this.getBackend();
    backend.reconnectBlocking = async () => {};
    return backend.disconnectBlocking(false);
  }
}

function bullmqOptions({ concurrency, leaseMs }: LaneOptions, connection: object): WorkerOptions {
  const lockDuration = Math.ceil(leaseMs);
  return {
    concurrency,
    connection,
    lockDuration,
    lockRenewTime: Math.ceil(leaseMs / 4),
    stalledInterval: stallTiming({ lockDuration }).intervalMs,
    // We count interruptions ourselves, since a job that BullMQ fails for stalling fails again on every requeue.
    maxStalledCount: 2 ** 30,
    autorun: false,
    runRetryDelay: ASK_AGAIN_MS,
    settings: { backoffStrategy },
  };
}

/** An error that is not an attempt's is the store's. Throwing it leaves the job as it is, until its lease runs out. */
function backoffStrategy(_attempts: number, _type?: string, error?: Error): number {
  if (!(error instanceof AttemptFailure)) throw error;
  return error.end.action === 'retry' ? error.end.waitMs : NO_RETRY;
}

/** A stack without its first lines, which name the error and none of its causes. */
function framesOf(error: unknown): string {
  const stack = propertyOf(error, 'stack');
  if (typeof stack !== 'string') return '';
  const start = stack.indexOf('\n    at ');
  return start < 0 ? '' : storableText(stack.slice(start), LONGEST_STACK);
}
