import { once } from 'node:events';
import { DelayedError, Worker, type WorkerOptions } from 'bullmq';
import { JobFailedEvent } from '../../nest/job-tokens.js';
import { AttemptFailure, type JobProcessor, putBack, titleOf } from './job-processor.js';
import { Lease, LEASE_LOST, LEASE_MS } from './lease.js';
import { briefly, logger, type StoreConnection } from './store-connection.js';
import type { Payload, StoredJob } from './stored-format.js';

const STORE_RETRY_MS = 1000;
const LEASES = { lockDuration: LEASE_MS, lockRenewTime: LEASE_MS / 4, stalledInterval: 2000, maxStalledCount: 2 ** 30 };

/** An error that is not an attempt's is the store's, from saving a success. That job runs again. */
function backoffStrategy(_attempts: number, _type?: string, error?: Error): number {
  if (!(error instanceof AttemptFailure)) return STORE_RETRY_MS;
  return typeof error.next === 'number' ? error.next : -1;
}

/** BullMQ's worker, with leases that abort the work and a shutdown that hands it back. */
export class JobWorker extends Worker<Payload, string | undefined> {
  private readonly leases = new Map<string, Lease>();
  private finished: Promise<void> | undefined;

  constructor(
    private readonly store: StoreConnection,
    private readonly processor: JobProcessor,
    own: Pick<WorkerOptions, 'connection' | 'concurrency'>,
  ) {
    const options = { ...own, ...LEASES, autorun: false, runRetryDelay: STORE_RETRY_MS, settings: { backoffStrategy } };
    super(store.queueName, (job) => this.hold(job), options, store.backend.factory!);
    this.on('error', store.report);
    this.on('locksRenewed', ({ jobIds }) => jobIds.forEach((id) => this.leases.get(id)?.expiry.refresh()));
    this.on('lockRenewalFailed', (jobIds) => jobIds.forEach((id) => this.leases.get(id)?.end(LEASE_LOST)));
  }

  /** On PostgreSQL it is an hour, which a wake-up lost in a restart would add to a job's wait. */
  override get maximumBlockTimeout(): number {
    return 5;
  }

  start(onFailed: (event: JobFailedEvent) => void): void {
    // BullMQ tells of this only once the store has taken the failure, which it takes from one worker.
    this.on('failed', (job, error) => {
      if (!(error instanceof AttemptFailure && error.next instanceof JobFailedEvent)) return;
      logger.error(`${titleOf(job!)} failed on attempt ${error.next.attempts}, and is kept until it is requeued`);
      onFailed(error.next);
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
    await briefly(this.close(true));
  }

  /** BullMQ pauses only after a refused connection; on any other error it would ask again at once, for ever. */
  protected override moveToActive(token: string, name?: string): Promise<StoredJob> {
    return super
      .moveToActive(token, name)
      .catch((error) => this.delay(STORE_RETRY_MS / 2).then(() => Promise.reject(error)));
  }

  private async hold(job: StoredJob): Promise<string | undefined> {
    const lease = new Lease();
    this.leases.set(job.id!, lease);
    try {
      return await (this.isPaused() ? putBack(job, 0) : this.processor.process(job, lease));
    } catch (error) {
      if (error instanceof AttemptFailure || error instanceof DelayedError) throw error;
      // The store failed, not the job: it runs again when its lease expires, and spends no attempt.
      this.store.report(error);
      throw new DelayedError();
    } finally {
      clearTimeout(lease.expiry);
      if (this.leases.get(job.id!) === lease) this.leases.delete(job.id!);
    }
  }
}
