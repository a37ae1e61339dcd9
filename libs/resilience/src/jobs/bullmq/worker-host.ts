import { setTimeout as sleep } from 'node:timers/promises';
import type { JobCatalog } from '../job-catalog.js';
import type { ClaimedJob, WorkerControls } from '../job-store.js';
import type { JobsSettings } from '../jobs-settings.js';
import { DEFAULT_LANE, LaneSettings } from '../lanes.js';
import { logger } from '../logger.js';
import type { JobSupervisor } from '../run/job-supervisor.js';
import { JobWorker } from './job-worker.js';
import type { StoreConnection } from './store-connection.js';
import { reschedule, type StoredQueue } from './stored-format.js';

const SWEEP_BATCH = 1000;
const SWEEP_EVERY_MS = 60_000;
const START_AGAIN_MS = 1000;
const LOOK_FOR_LANES_MS = 5000;

/** Keeps a BullMQ worker running for each lane that has this app's jobs, on a store that may be down at first. */
export class WorkerHost implements WorkerControls {
  private readonly workers = new Map<string, JobWorker>();
  private readonly lanes: LaneSettings;

  constructor(
    private readonly store: StoreConnection,
    private readonly catalog: JobCatalog,
    private readonly settings: JobsSettings,
  ) {
    this.lanes = new LaneSettings(settings);
  }

  work(supervisor: JobSupervisor, stopping: AbortSignal): void {
    for (const lane of this.lanes.otherThan(this.ownLanes())) {
      logger.warn(`resilience.jobs.queues.${lane} is the queue of no @Job here`);
    }
    const start = (lane: string, movedTo?: string): Promise<void> => this.start(lane, movedTo, supervisor, stopping);
    const sweepEveryMs = Math.min(this.settings.keepSucceeded, SWEEP_EVERY_MS);
    void this.repeat(() => this.startWorkers(start), LOOK_FOR_LANES_MS, stopping);
    void this.repeat(() => this.sweep(stopping), sweepEveryMs, stopping);
  }

  pause(): void {
    for (const worker of this.workers.values()) worker.pause(true).catch(this.store.report);
  }

  resume(): void {
    for (const worker of this.workers.values()) worker.resume().catch(this.store.report);
  }

  reschedule({ id, attempt }: Pick<ClaimedJob, 'id' | 'attempt'>, waitMs: number): Promise<void> {
    return this.store.useLaneOf(id, (queue) => reschedule(queue, id, attempt, waitMs)).catch(this.store.report);
  }

  async drain(graceOver: AbortSignal): Promise<void> {
    await Promise.all([...this.workers.values()].map((worker) => worker.drain(graceOver)));
  }

  private async repeat(task: () => Promise<void>, everyMs: number, stopping: AbortSignal): Promise<void> {
    while (!stopping.aborted) {
      let waitMs = everyMs;
      try {
        await task();
      } catch (error) {
        this.store.report(error);
        waitMs = START_AGAIN_MS;
      }
      await sleep(waitMs, undefined, { signal: stopping }).catch(() => {});
    }
  }

  /** The default lane is always one, since any job may have been stored there by an earlier release of the app. */
  private ownLanes(): string[] {
    return [...new Set([DEFAULT_LANE, ...this.catalog.jobs.map(({ lane }) => lane)])];
  }

  /** Again and again: a module may load late, and during a deploy older replicas still add to the lanes they know. */
  private async startWorkers(start: (lane: string, movedTo?: string) => Promise<void>): Promise<void> {
    for (const lane of this.ownLanes()) await start(lane);

    const pastLanes = await this.store.use(() => this.store.lanes.register(this.catalog.jobs));
    for (const { lane, movedTo } of pastLanes) {
      if (!this.workers.has(lane) && (await this.store.use(hasUnfinishedJobs, lane))) await start(lane, movedTo);
    }
  }

  private async start(
    lane: string,
    movedTo: string | undefined,
    supervisor: JobSupervisor,
    stopping: AbortSignal,
  ): Promise<void> {
    if (this.workers.has(lane)) return;
    await this.store.queue(lane);

    const options = { concurrency: this.lanes.concurrencyOf(lane, movedTo), leaseMs: this.settings.worker.lease };
    const worker = new JobWorker(this.store, supervisor, lane, options);
    try {
      await worker.waitUntilReady();
      stopping.throwIfAborted();
    } catch (error) {
      await worker.close(true);
      throw error;
    }
    worker.start();
    this.workers.set(lane, worker);
  }

  /** Removes old jobs. BullMQ's own removal would leave those of an idle queue. */
  private async sweep(stopping: AbortSignal): Promise<void> {
    const removeSome = (queue: StoredQueue): Promise<string[]> => queue.clean(this.settings.keepSucceeded, SWEEP_BATCH);
    for (const lane of await this.store.use(() => this.store.lanes.all())) {
      let mayHaveMore = true;
      while (mayHaveMore && !stopping.aborted) {
        const removed = await this.store.use(removeSome, lane);
        mayHaveMore = removed.length === SWEEP_BATCH;
      }
    }
  }
}

async function hasUnfinishedJobs(queue: StoredQueue): Promise<boolean> {
  return (await queue.getJobCountByTypes('waiting', 'delayed', 'active')) > 0;
}
