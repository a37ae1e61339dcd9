import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitAtMost } from '../../stores/timeouts.js';
import { type Claimant, type Lease, LEASE_LOST } from '../job-store.js';
import { DEFAULT_LANE, type JobsSettings, LaneSettings } from '../jobs-settings.js';
import { logger } from '../logger.js';
import { sendHeartbeat, unfinishedIn } from './backlog.js';
import { ASK_AGAIN_MS, LaneWorker, type Workforce } from './lane-worker.js';
import type { StoreConnection } from './store-connection.js';
import { laneKeyOf, type LeasedRow, reclaimTiming } from './stored-format.js';

const SWEEP_BATCH = 1000;
const SWEEP_EVERY_MS = 60_000;
const RENEWALS_PER_LEASE = 8;
const LOOK_FOR_LANES_MS = 5000;
const LOOK_FOR_ABORTS_MS = 500;
/** By then the run that it was for has ended, or its worker has died. */
const FORGET_ABORT_AFTER_MS = 600_000;
/** BullMQ writes an event for each step of each job. Nothing here reads them. */
const EVENTS_KEPT = '1000';

/** Keeps a worker running for each lane that has this app's jobs, and does their upkeep, on a store that may be down. */
export class LaneWorkers implements Workforce {
  readonly leases = new Map<LeasedRow, Lease>();
  readonly stopping: AbortSignal;
  isPaused = false;
  private readonly draining = new AbortController();
  readonly drained: AbortSignal = this.draining.signal;
  private readonly workers = new Map<string, LaneWorker>();
  private readonly lanes: LaneSettings;

  constructor(
    readonly store: StoreConnection,
    readonly claimant: Claimant,
    private readonly settings: JobsSettings,
    stopping: AbortSignal,
  ) {
    this.stopping = AbortSignal.any([stopping, this.drained]);
    setMaxListeners(0, this.stopping);
    this.lanes = new LaneSettings(settings);
    for (const lane of this.lanes.otherThan(this.ownLanes())) {
      logger.warn(`resilience.jobs.queues.${lane} is the queue of no @Job here`);
    }
    void this.repeat(() => this.startWorkers(), LOOK_FOR_LANES_MS);
    void this.repeat(() => this.passOnAborts(), LOOK_FOR_ABORTS_MS);
    void this.repeat(() => this.sweep(), Math.min(settings.keepSucceeded, SWEEP_EVERY_MS));
    void this.repeat(() => this.renewLeases(), store.options.leaseMs / RENEWALS_PER_LEASE, this.drained);
  }

  setPaused(isPaused: boolean): void {
    this.isPaused = isPaused;
    for (const worker of this.workers.values()) void worker.wake();
  }

  async drain(graceOver: AbortSignal): Promise<void> {
    this.setPaused(true);
    const leasesEnded = new Promise<void>((resolve) => {
      // At once, or a method's own policy would be aborted first, and that would look like a failed attempt.
      const endLeases = (): void => {
        for (const lease of this.leases.values()) lease.end(graceOver.reason);
        resolve();
      };
      if (graceOver.aborted) endLeases();
      else graceOver.addEventListener('abort', endLeases);
    });

    // An end that waits for the store gets the grace too, since its job would otherwise run again.
    const workers = [...this.workers.values()];
    await Promise.race([Promise.all(workers.flatMap(({ held }) => [...held])), leasesEnded]);
    await waitAtMost(Promise.all(workers.map(({ finished }) => finished)));
    this.draining.abort();
  }

  private async repeat(task: () => Promise<unknown>, everyMs: number, signal = this.stopping): Promise<void> {
    while (!signal.aborted) {
      let waitMs = everyMs;
      try {
        await task();
      } catch (error) {
        if (!signal.aborted) this.store.report(error);
        waitMs = Math.min(everyMs, ASK_AGAIN_MS);
      }
      await sleep(waitMs, undefined, { signal }).catch(() => {});
    }
  }

  /** The default lane is always one, since any job may have been stored there by an earlier release of the app. */
  private ownLanes(): string[] {
    return [...new Set([DEFAULT_LANE, ...this.claimant.jobs.map(({ lane }) => lane)])];
  }

  /** Again and again: a module may load late, and during a deploy older replicas still add to the lanes they know. */
  private async startWorkers(): Promise<void> {
    const { store } = this;
    const { jobs } = this.claimant;
    await sendHeartbeat(store, jobs);
    for (const lane of this.ownLanes()) await this.startWorker(lane);

    const known = await store.use(({ metadata }) => metadata.read('lanes'));
    for (const job of jobs) {
      const isNew = job.lane !== DEFAULT_LANE && !known.has(laneKeyOf(job));
      if (isNew) await store.use(({ metadata }) => metadata.set('lanes', laneKeyOf(job), job.lane));
    }

    for (const lane of new Set(known.values())) {
      const moved = jobs.find(({ type }) => known.has(laneKeyOf({ type, lane })));
      if (!moved || this.workers.has(lane)) continue;
      if ((await unfinishedIn(store, store.queueOf(lane))) > 0) await this.startWorker(lane, moved.lane);
    }
  }

  private async startWorker(lane: string, movedTo?: string): Promise<void> {
    if (this.workers.has(lane)) return;
    const { store, stopping } = this;
    const queue = store.queueOf(lane);
    await store.use(({ metadata }) => metadata.set({ queue }, 'opts.maxLenEvents', EVENTS_KEPT));

    const worker = new LaneWorker(queue, this.lanes.concurrencyOf(lane, movedTo), this);
    this.workers.set(lane, worker);
    void this.repeat(() => store.driver.listen(queue, (ifBusy) => worker.wake(ifBusy), stopping), ASK_AGAIN_MS);
    void this.repeat(() => store.driver.queues.reclaim(queue), reclaimTiming(store.options.leaseMs).intervalMs);
  }

  private async renewLeases(): Promise<void> {
    const jobs = [...this.leases.keys()];
    if (jobs.length === 0) return;
    const renewed = new Set(await this.store.driver.queues.renewLeases(jobs));
    for (const job of jobs) {
      const lease = this.leases.get(job);
      if (renewed.has(job.token)) lease?.renewed();
      else lease?.end(LEASE_LOST);
    }
  }

  /** A note only says to look. It goes first, so that an abort which comes after the look leaves another. */
  private async passOnAborts(): Promise<void> {
    if (this.leases.size === 0) return;
    for (const [id, at] of await this.store.use(({ metadata }) => metadata.read('aborts'))) {
      const runs = [...this.leases].filter(([job]) => job.id === id);
      const isStale = Date.now() - Number(at) > FORGET_ABORT_AFTER_MS;
      if (runs.length > 0 || isStale) await this.store.use(({ metadata }) => metadata.remove('aborts', id));
      for (const [, lease] of runs) lease.onAbortNoted?.();
    }
  }

  /** Removes old jobs. BullMQ's own removal would leave those of an idle queue. */
  private async sweep(): Promise<void> {
    const { store } = this;
    const endedBefore = Math.floor(Date.now() - this.settings.keepSucceeded);
    for (const lane of await store.lanes()) {
      let removed = SWEEP_BATCH;
      while (removed === SWEEP_BATCH && !this.stopping.aborted) {
        removed = await store.use(({ queues }) =>
          queues.removeSucceeded(store.queueOf(lane), endedBefore, SWEEP_BATCH),
        );
      }
    }
    await store.driver.queues.tidy?.();
  }
}
