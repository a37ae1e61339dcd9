import type { WorkerOptions } from 'bullmq';
import type { StoreDriver } from '../../stores/store-driver.js';
import { bullmq } from '../bullmq.js';
import type { Payload, StoredJob } from '../stored-format.js';
import { isRefusal } from './refusal.js';
import { stallTiming } from './stall-checks.js';

const ASK_AGAIN_MS = 500;
const LONGEST_WAIT_SECONDS = 5;
/** BullMQ's types leave out that there may be none. */
const NO_NEXT_JOB = undefined as never;

export type JobResult = string | undefined;

export interface StoreWorkerOptions extends Pick<WorkerOptions, 'concurrency' | 'settings'> {
  readonly leaseMs: number;
}

function bullmqOptions({ leaseMs, ...own }: StoreWorkerOptions, connection: object): WorkerOptions {
  const lockDuration = Math.ceil(leaseMs);
  return {
    ...own,
    connection,
    lockDuration,
    lockRenewTime: Math.ceil(leaseMs / 4),
    stalledInterval: stallTiming({ lockDuration }).intervalMs,
    // We count interruptions ourselves, since a job that BullMQ fails for stalling fails again on every requeue.
    maxStalledCount: 2 ** 30,
    autorun: false,
    runRetryDelay: ASK_AGAIN_MS,
  };
}

/** BullMQ's worker, with the members that we override. */
export abstract class StoreWorker extends bullmq.Worker<Payload, JobResult> {
  /** Of jobs that have succeeded. */
  protected unsavedResults = 0;

  constructor(queueName: string, driver: StoreDriver, options: StoreWorkerOptions) {
    super(
      queueName,
      (job) => this.hold(job),
      bullmqOptions(options, driver.connectionFor(queueName)),
      driver.createBackend,
    );
  }

  /** Runs a job that this worker has claimed. */
  protected abstract hold(job: StoredJob): Promise<JobResult>;

  protected abstract claimSucceeded(): void;

  /** Keeps a result that the store has refused, because the job's lease is gone. */
  protected abstract leaveResult(job: StoredJob, result: JobResult): Promise<void>;

  /** On PostgreSQL it is an hour, which a wake-up lost in a restart would add to a job's wait. */
  override get maximumBlockTimeout(): number {
    return LONGEST_WAIT_SECONDS;
  }

  /** BullMQ's `error` event also tells of lost leases, which are no fault of the store. */
  protected onStoreError(report: (error: Error) => void): void {
    this.on('error', (error) => {
      const isLostLease = isRefusal(error) || error.message.startsWith('could not renew lock');
      if (!isLostLease) report(error);
    });
  }

  /** Ends the wait for a next job. BullMQ takes that for a fault, and would reconnect even after the close. */
  protected stopWaitingForJobs(): Promise<void> {
    const backend = this.getBackend();
    backend.reconnectBlocking = async () => {};
    return backend.disconnectBlocking(false);
  }

  /** BullMQ pauses only after a refused connection. On any other error it would ask again at once, for ever. */
  protected override async moveToActive(token: string, name?: string): Promise<StoredJob> {
    try {
      const job = await super.moveToActive(token, name);
      this.claimSucceeded();
      return job;
    } catch (error) {
      await this.delay(ASK_AGAIN_MS);
      throw error;
    }
  }

  /** BullMQ would take a refused success for a failed attempt, and the job would run again. */
  protected override async handleCompleted(
    result: JobResult,
    job: StoredJob,
    token: string,
    mayFetchNext?: () => boolean,
  ): Promise<StoredJob> {
    this.unsavedResults++;
    try {
      return await super.handleCompleted(result, job, token, mayFetchNext);
    } catch {
      await this.leaveResult(job, result);
      return NO_NEXT_JOB;
    } finally {
      this.unsavedResults--;
    }
  }
}
