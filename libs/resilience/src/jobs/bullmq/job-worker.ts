import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { DelayedError, Worker } from 'bullmq';
import { JobFailedEvent } from '../../nest/job-tokens.js';
import { briefly } from './briefly.js';
import { AttemptFailure, type JobProcessor, titleOf } from './job-processor.js';
import { LEASE_MS, Leases } from './leases.js';
import type { StoreConnection } from './store-connection.js';
import type { Payload, StoredJob } from './stored-format.js';

const STORE_RETRY_MS = 1000;

const OPTIONS = {
  autorun: false,
  lockDuration: LEASE_MS,
  lockRenewTime: LEASE_MS / 4,
  stalledInterval: 2000,
  maxStalledCount: 2 ** 31 - 1,
  runRetryDelay: STORE_RETRY_MS,
  settings: {
    // Any other error is the store's, from saving a success. That job runs again.
    backoffStrategy(_attempts: number, _type?: string, error?: Error): number {
      if (!(error instanceof AttemptFailure)) return STORE_RETRY_MS;
      return typeof error.next === 'number' ? error.next : -1;
    },
  },
};

class PatientWorker extends Worker<Payload, string | undefined> {
  /** On PostgreSQL it is an hour, which a wake-up lost in a restart would add to a job's wait. */
  override get maximumBlockTimeout(): number {
    return 5;
  }

  /** Ends `run()` once the jobs in hand are stored. A plain `pause()` reconnects to Redis even after a close. */
  async stopFetching(): Promise<void> {
    await this.pause(true);
    await this.getBackend().disconnectBlocking(false);
  }

  /** BullMQ pauses only after a refused connection; on any other error it would ask again at once, for ever. */
  protected override async moveToActive(token: string, name?: string): Promise<StoredJob> {
    try {
      return await super.moveToActive(token, name);
    } catch (error) {
      await this.delay(STORE_RETRY_MS / 2);
      throw error;
    }
  }
}

/** Runs the service's jobs, from when the store can be reached until the app shuts down. */
export class JobWorker {
  private readonly logger = new Logger('Jobs');
  private readonly leases = new Leases();
  private readonly stopping = new AbortController();
  private worker: PatientWorker | undefined;
  private running: Promise<void> | undefined;

  constructor(
    private readonly connection: StoreConnection,
    private readonly processor: JobProcessor,
    private readonly concurrency: number,
    private readonly onFailed: (event: JobFailedEvent) => void,
  ) {}

  start(): void {
    this.running = this.run();
  }

  stopTakingJobs(): void {
    if (this.stopping.signal.aborted) return;
    this.stopping.abort();
    this.worker?.stopFetching().catch(this.connection.report);
  }

  /** Running jobs get the grace. Then their signals abort, and they go back to the store for another worker. */
  async drain(graceOver: AbortSignal): Promise<void> {
    this.stopTakingJobs();
    await this.leases.drain(graceOver);
    await briefly(this.running);
    await briefly(this.worker?.close(true));
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    while (!signal.aborted) {
      try {
        await this.connection.queue();
        if (signal.aborted) return;
        this.worker = this.create();
        await this.worker.waitUntilReady();
        return await this.worker.run();
      } catch (error) {
        this.connection.report(error);
        await this.worker?.close(true);
        await sleep(STORE_RETRY_MS, undefined, { signal }).catch(() => {});
      }
    }
  }

  private create(): PatientWorker {
    const { queueName, backend, report } = this.connection;
    const options = { ...OPTIONS, concurrency: this.concurrency, connection: backend.workerConnection() };
    return new PatientWorker(queueName, (job) => this.process(job), options, backend.factory!)
      .on('error', report)
      .on('locksRenewed', ({ jobIds }) => jobIds.forEach((id) => this.leases.renew(id)))
      .on('lockRenewalFailed', (jobIds) => jobIds.forEach((id) => this.leases.lose(id)))
      .on('failed', (job, error) => {
        // BullMQ tells of this only once the store has taken the failure, which it takes from one worker.
        if (!(error instanceof AttemptFailure && error.next instanceof JobFailedEvent)) return;
        this.logger.error(
          `${titleOf(job!)} failed on attempt ${error.next.attempts}, and is kept until it is requeued`,
        );
        this.onFailed(error.next);
      });
  }

  private async process(job: StoredJob): Promise<string | undefined> {
    try {
      if (this.stopping.signal.aborted) return await this.processor.putBack(job, 0);
      return await this.leases.hold(job.id!, (signal) => this.processor.process(job, signal));
    } catch (error) {
      if (error instanceof AttemptFailure || error instanceof DelayedError) throw error;
      // The store failed, not the job: it runs again when its lease expires, and spends no attempt.
      this.connection.report(error);
      throw new DelayedError();
    }
  }
}
