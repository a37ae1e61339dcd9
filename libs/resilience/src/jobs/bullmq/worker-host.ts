import { setTimeout as sleep } from 'node:timers/promises';
import type { JobsSettings } from '../jobs-settings.js';
import type { ClaimedJob, WorkerControls } from '../job-store.js';
import type { JobSupervisor } from '../run/job-supervisor.js';
import { JobWorker } from './job-worker.js';
import type { StoreConnection } from './store-connection.js';
import { reschedule, type StoredQueue } from './stored-format.js';

const SWEEP_BATCH = 1000;
const SWEEP_EVERY_MS = 60_000;
const START_AGAIN_MS = 1000;

/** Keeps a BullMQ worker running on a store that may be down at first. */
export class WorkerHost implements WorkerControls {
  private worker: JobWorker | undefined;

  constructor(
    private readonly store: StoreConnection,
    private readonly settings: JobsSettings,
  ) {}

  /** Keeps trying to start the worker, and then removes old jobs: BullMQ's own removal leaves an idle queue's. */
  async work(supervisor: JobSupervisor, stopping: AbortSignal): Promise<void> {
    const { keepSucceeded } = this.settings;
    const sweep = (queue: StoredQueue): Promise<string[]> => queue.clean(keepSucceeded, SWEEP_BATCH);
    while (!stopping.aborted) {
      try {
        this.worker ??= await this.startWorker(supervisor, stopping);
        const removed = await this.store.use(sweep);
        if (removed.length === SWEEP_BATCH) continue;
      } catch (error) {
        this.store.report(error);
      }
      const waitMs = this.worker ? Math.min(keepSucceeded, SWEEP_EVERY_MS) : START_AGAIN_MS;
      await sleep(waitMs, undefined, { signal: stopping }).catch(() => {});
    }
  }

  pause(): void {
    this.worker?.pause(true).catch(this.store.report);
  }

  resume(): void {
    this.worker?.resume().catch(this.store.report);
  }

  reschedule({ id, attempt }: Pick<ClaimedJob, 'id' | 'attempt'>, waitMs: number): Promise<void> {
    return this.store.use((queue) => reschedule(queue, id, attempt, waitMs)).catch(this.store.report);
  }

  async drain(graceOver: AbortSignal): Promise<void> {
    await this.worker?.drain(graceOver);
  }

  private async startWorker(supervisor: JobSupervisor, stopping: AbortSignal): Promise<JobWorker> {
    const { concurrency, lease } = this.settings.worker;
    const connection = await this.store.sharedConnection();
    const worker = new JobWorker(this.store, supervisor, { connection, concurrency, leaseMs: lease });
    try {
      await worker.waitUntilReady();
      stopping.throwIfAborted();
    } catch (error) {
      await worker.close(true);
      throw error;
    }
    worker.start();
    return worker;
  }
}
