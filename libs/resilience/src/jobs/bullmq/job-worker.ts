import { once } from 'node:events';
import { DelayedError, Worker, type WorkerOptions } from 'bullmq';
import type { JobSupervisor } from '../run/job-supervisor.js';
import { Lease, LEASE_LOST } from '../run/lease.js';
import { AttemptFailure, JobProcessor } from './job-processor.js';
import { briefly, type StoreConnection } from './store-connection.js';
import type { Payload, StoredJob } from './stored-format.js';

const STORE_RETRY_MS = 1000;
const NO_RETRY = -1;
/** BullMQ's types leave out that there may be none. */
const NO_NEXT_JOB = undefined as never;

export interface JobWorkerOptions extends Pick<WorkerOptions, 'connection' | 'concurrency'> {
  readonly leaseMs: number;
}

function bullmqOptions({ leaseMs, ...own }: JobWorkerOptions): WorkerOptions {
  return {
    ...own,
    lockDuration: Math.ceil(leaseMs),
    lockRenewTime: Math.ceil(leaseMs / 4),
    stalledInterval: Math.ceil(Math.min(leaseMs / 5, 2000)),
    // We count interruptions ourselves, since a job that BullMQ fails for stalling fails again on every requeue.
    maxStalledCount: 2 ** 30,
    autorun: false,
    runRetryDelay: STORE_RETRY_MS,
    settings: { backoffStrategy },
  };
}

/** An error that is not an attempt's is the store's. Throwing it leaves the job as it is, until its lease runs out. */
function backoffStrategy(_attempts: number, _type?: string, error?: Error): number {
  if (!(error instanceof AttemptFailure)) throw error;
  return error.end.action === 'retry' ? error.end.waitMs : NO_RETRY;
}

/** BullMQ's worker, with leases that abort the work and a shutdown that hands it back. */
export class JobWorker extends Worker<Payload, string | undefined> {
  private readonly leases = new Map<string, Lease>();
  private readonly lifetime = new AbortController();
  private readonly processor: JobProcessor;
  private readonly leaseMs: number;
  private finished: Promise<void> | undefined;

  constructor(
    private readonly store: StoreConnection,
    private readonly supervisor: JobSupervisor,
    options: JobWorkerOptions,
  ) {
    super(store.queueName, (job) => this.hold(job), bullmqOptions(options), store.backend.factory!);
    this.leaseMs = options.leaseMs;
    this.processor = new JobProcessor(store, supervisor.dispatcher, this.leaseMs, this.lifetime.signal);
    this.on('error', store.report);
    this.on('locksRenewed', ({ jobIds }) => jobIds.forEach((id) => this.leases.get(id)?.renewed()));
    this.on('lockRenewalFailed', (jobIds) => jobIds.forEach((id) => this.leases.get(id)?.end(LEASE_LOST)));
  }

  /** On PostgreSQL it is an hour, which a wake-up lost in a restart would add to a job's wait. */
  override get maximumBlockTimeout(): number {
    return 5;
  }

  start(): void {
    // BullMQ tells of this only once the store has taken the failure, which it takes from one worker.
    this.on('failed', (_job, error) => {
      if (!(error instanceof AttemptFailure) || error.end.action !== 'fail') return;
      this.supervisor.jobFailed(error.end.event, error.end.uncertain);
    });
    this.finished = this.run().catch(this.store.report);
  }

  /** Running jobs get the grace. Then their signals abort, and they go back to the store for another worker. */
  async drain(graceOver: AbortSignal): Promise<void> {
    // At once, or a method's own policy would be aborted first, and that would look like a failed attempt.
    graceOver.addEventListener('abort', () => this.leases.forEach((lease) => lease.end(graceOver.reason)));
    await this.pause(true);
    // Ends the wait for a next job. BullMQ takes that for a fault, and would reconnect even after the close.
    this.getBackend().reconnectBlocking = async () => {};
    this.getBackend().disconnectBlocking(false).catch(this.store.report);
    if (this.leases.size > 0 && !graceOver.aborted) await Promise.race([this.finished, once(graceOver, 'abort')]);
    await briefly(this.finished);
    this.lifetime.abort();
    await briefly(this.close(true));
  }

  /** BullMQ pauses only after a refused connection; on any other error it would ask again at once, for ever. */
  protected override moveToActive(token: string, name?: string): Promise<StoredJob> {
    return super
      .moveToActive(token, name)
      .catch((error) => this.delay(STORE_RETRY_MS / 2).then(() => Promise.reject(error)));
  }

  /** A job that succeeded must not run again, even when its lease or its store is gone by then. */
  protected override async handleCompleted(
    result: string | undefined,
    job: StoredJob,
    token: string,
    mayFetchNext?: () => boolean,
  ): Promise<StoredJob> {
    try {
      return await super.handleCompleted(result, job, token, mayFetchNext);
    } catch {
      await this.processor.leaveResult(job, result);
    }
    // The lease may still hold. If not, the result waits in the history for the job's next claim.
    return super.handleCompleted(result, job, token, mayFetchNext).catch(() => NO_NEXT_JOB);
  }

  private async hold(job: StoredJob): Promise<string | undefined> {
    const lease = new Lease(this.leaseMs);
    this.leases.set(job.id!, lease);
    try {
      return await this.processor.process(job, lease);
    } catch (error) {
      if (error instanceof AttemptFailure || error instanceof DelayedError) throw error;
      // The store failed, not the job: it counts as interrupted when its lease runs out, and spends no attempt.
      this.store.report(error);
      throw new DelayedError();
    } finally {
      lease.release();
      if (this.leases.get(job.id!) === lease) this.leases.delete(job.id!);
    }
  }
}
