import { setTimeout as sleep } from 'node:timers/promises';
import type { Claimant } from '../job-store.js';
import { DEFAULT_LANE, type JobsSettings, LaneSettings } from '../jobs-settings.js';
import { logger } from '../logger.js';
import { sendHeartbeat } from './backlog.js';
import { LaneWorker } from './internals/lane-worker.js';
import { queueNameOf } from './lane-directory.js';
import type { StoreConnection } from './store-connection.js';
import type { StoredQueue } from './stored-format.js';

const SWEEP_BATCH = 1000;
const SWEEP_EVERY_MS = 60_000;
const START_AGAIN_MS = 1000;
const LOOK_FOR_LANES_MS = 5000;
const LOOK_FOR_ABORTS_MS = 500;
/** By then the run that it was for has ended, or its worker has died. */
const FORGET_ABORT_AFTER_MS = 600_000;

/** Keeps a BullMQ worker running for each lane that has this app's jobs, on a store that may be down at first. */
export class LaneWorkers {
  private readonly workers = new Map<string, LaneWorker>();
  private readonly lanes: LaneSettings;

  constructor(
    private readonly store: StoreConnection,
    private readonly claimant: Claimant,
    private readonly settings: JobsSettings,
    private readonly stopping: AbortSignal,
  ) {
    this.lanes = new LaneSettings(settings);
  }

  start(): void {
    for (const lane of this.lanes.otherThan(this.ownLanes())) {
      logger.warn(`resilience.jobs.queues.${lane} is the queue of no @Job here`);
    }
    void this.repeat(() => this.startWorkers(), LOOK_FOR_LANES_MS);
    void this.repeat(() => this.passOnAborts(), LOOK_FOR_ABORTS_MS);
    void this.repeat(() => this.sweep(), Math.min(this.settings.keepSucceeded, SWEEP_EVERY_MS));
  }

  pause(): void {
    for (const worker of this.workers.values()) worker.pause(true).catch(this.store.report);
  }

  resume(): void {
    for (const worker of this.workers.values()) worker.resume().catch(this.store.report);
  }

  async drain(graceOver: AbortSignal): Promise<void> {
    const workers = [...this.workers.values()];
    const leasesEnded = new Promise<void>((resolve) => {
      // At once, or a method's own policy would be aborted first, and that would look like a failed attempt.
      function endLeases(): void {
        for (const worker of workers) worker.endLeases(graceOver.reason);
        resolve();
      }
      if (graceOver.aborted) endLeases();
      else graceOver.addEventListener('abort', endLeases);
    });
    await Promise.all(workers.map((worker) => worker.drain(leasesEnded)));
  }

  private async repeat(task: () => Promise<void>, everyMs: number): Promise<void> {
    const { stopping } = this;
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
    return [...new Set([DEFAULT_LANE, ...this.claimant.jobs.map(({ lane }) => lane)])];
  }

  /** Again and again: a module may load late, and during a deploy older replicas still add to the lanes they know. */
  private async startWorkers(): Promise<void> {
    const types = this.claimant.jobs.map(({ type }) => type);
    await this.store.use(() => sendHeartbeat(this.store, types));
    for (const lane of this.ownLanes()) await this.startWorker(lane);

    const pastLanes = await this.store.use(() => this.store.lanes.register(this.claimant.jobs));
    for (const { lane, movedTo } of pastLanes) {
      if (!this.workers.has(lane) && (await this.store.use(hasUnfinishedJobs, lane)))
        await this.startWorker(lane, movedTo);
    }
  }

  private async startWorker(lane: string, movedTo?: string): Promise<void> {
    if (this.workers.has(lane)) return;
    await this.store.queue(lane);

    const options = { concurrency: this.lanes.concurrencyOf(lane, movedTo), leaseMs: this.settings.worker.lease };
    const worker = new LaneWorker(queueNameOf(this.store.queueName, lane), this.store, this.claimant, options);
    try {
      await worker.waitUntilReady();
      this.stopping.throwIfAborted();
    } catch (error) {
      await worker.close(true);
      throw error;
    }
    worker.start();
    this.workers.set(lane, worker);
  }

  /** A note only says to look. It goes first, so that an abort which comes after the look leaves another. */
  private async passOnAborts(): Promise<void> {
    const workers = [...this.workers.values()];
    if (!workers.some(({ leases }) => leases.size > 0)) return;

    const { metadata } = this.store.driver;
    for (const [id, at] of await this.store.use(() => metadata.read('aborts'))) {
      const lease = workers.find(({ leases }) => leases.has(id))?.leases.get(id);
      const isStale = Date.now() - Number(at) > FORGET_ABORT_AFTER_MS;
      if (lease || isStale) await this.store.use(() => metadata.remove('aborts', id));
      lease?.onAbortNoted?.();
    }
  }

  /** Removes old jobs. BullMQ's own removal would leave those of an idle queue. */
  private async sweep(): Promise<void> {
    const removeSome = (queue: StoredQueue): Promise<string[]> => queue.clean(this.settings.keepSucceeded, SWEEP_BATCH);
    for (const lane of await this.store.use(() => this.store.lanes.all())) {
      let mayHaveMore = true;
      while (mayHaveMore && !this.stopping.aborted) {
        const removed = await this.store.use(removeSome, lane);
        mayHaveMore = removed.length === SWEEP_BATCH;
      }
    }
  }
}

async function hasUnfinishedJobs(queue: StoredQueue): Promise<boolean> {
  return (await queue.getJobCountByTypes('waiting', 'delayed', 'active')) > 0;
}
