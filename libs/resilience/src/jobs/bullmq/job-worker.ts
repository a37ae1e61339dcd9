import { once } from 'node:events';
import type { JobSupervisor } from '../run/job-supervisor.js';
import { Lease, LEASE_LOST } from '../run/lease.js';
import { waitAtMost } from '../../stores/timeouts.js';
import { bullmq } from './bullmq.js';
import { type JobResult, StoreWorker, type StoreWorkerOptions } from './internals/store-worker.js';
import { AttemptFailure, JobProcessor } from './job-processor.js';
import { queueNameOf } from './lane-directory.js';
import type { StoreConnection } from './store-connection.js';
import type { StoredJob } from './stored-format.js';

const NO_RETRY = -1;

/** An error that is not an attempt's is the store's. Throwing it leaves the job as it is, until its lease runs out. */
function backoffStrategy(_attempts: number, _type?: string, error?: Error): number {
  if (!(error instanceof AttemptFailure)) throw error;
  return error.end.action === 'retry' ? error.end.waitMs : NO_RETRY;
}

/** BullMQ's worker for one lane, with leases that abort the work and a shutdown that hands it back. */
export class JobWorker extends StoreWorker {
  private readonly leases = new Map<string, Lease>();
  private readonly lifetime = new AbortController();
  private readonly processor: JobProcessor;
  private readonly leaseMs: number;
  private finished: Promise<void> | undefined;

  constructor(
    private readonly store: StoreConnection,
    private readonly supervisor: JobSupervisor,
    lane: string,
    options: Omit<StoreWorkerOptions, 'settings'>,
  ) {
    super(queueNameOf(store.queueName, lane), store.driver, { ...options, settings: { backoffStrategy } });
    this.leaseMs = options.leaseMs;
    this.processor = new JobProcessor(store, lane, supervisor.dispatcher, this.leaseMs, this.lifetime.signal);
    this.onStoreError(store.report);
    this.on('locksRenewed', ({ jobIds }) => {
      for (const id of jobIds) this.leases.get(id)?.renewed();
    });
    this.on('lockRenewalFailed', (jobIds) => {
      for (const id of jobIds) this.leases.get(id)?.end(LEASE_LOST);
    });
  }

  start(): void {
    // BullMQ tells of this only once the store has taken the failure, which it takes from one worker.
    this.on('failed', (_job, error) => {
      if (!(error instanceof AttemptFailure) || error.end.action !== 'fail') return;
      this.supervisor.jobFailed(error.end);
    });
    this.finished = this.run().catch(this.store.report);
  }

  /** Running jobs get the grace. Then their signals abort, and they go back to the store for another worker. */
  async drain(graceOver: AbortSignal): Promise<void> {
    // At once, or a method's own policy would be aborted first, and that would look like a failed attempt.
    graceOver.addEventListener('abort', () => {
      for (const lease of this.leases.values()) lease.end(graceOver.reason);
    });
    await this.pause(true);
    this.stopWaitingForJobs().catch(this.store.report);

    // A result that waits for the store gets the grace too, since its job would otherwise run again.
    const isBusy = this.leases.size > 0 || this.unsavedResults > 0;
    if (isBusy && !graceOver.aborted) await Promise.race([this.finished, once(graceOver, 'abort')]);
    await waitAtMost(this.finished);
    this.lifetime.abort();
    await waitAtMost(this.close(true));
  }

  protected async hold(job: StoredJob): Promise<JobResult> {
    const lease = new Lease(this.leaseMs);
    this.leases.set(job.id!, lease);
    try {
      return await this.processor.process(job, lease);
    } catch (error) {
      if (error instanceof AttemptFailure || error instanceof bullmq.DelayedError) throw error;
      // The store failed, not the job: it counts as interrupted when its lease runs out, and spends no attempt.
      this.emit('error', error as Error);
      throw new bullmq.DelayedError();
    } finally {
      lease.release();
      if (this.leases.get(job.id!) === lease) this.leases.delete(job.id!);
    }
  }

  protected claimSucceeded(): void {
    this.store.status.claimSucceeded();
  }

  protected leaveResult(job: StoredJob, result: JobResult): Promise<void> {
    return this.processor.leaveResult(job, result);
  }
}
