import { setTimeout as sleep } from 'node:timers/promises';
import type { ModuleRef } from '@nestjs/core';
import { Metrics } from '../../metrics/metrics.js';
import { ResilienceEvents } from '../../nest/resilience-events.js';
import { Shutdown } from '../../nest/shutdown.js';
import type { JobsSettings } from '../create-scheduler.js';
import type { JobCatalog } from '../job-catalog.js';
import { BullmqScheduler } from './bullmq.scheduler.js';
import { publishJobGauges } from './job-metrics.js';
import { JobProcessor } from './job-processor.js';
import { JobWorker } from './job-worker.js';
import type { StoreConnection } from './store-connection.js';
import type { StoredQueue } from './stored-format.js';

const SWEEP_BATCH = 1000;

/** Runs the worker for as long as the app does. A test that replaces this provider so starts none. */
export class AppScheduler extends BullmqScheduler {
  private readonly exhausted = new Map<string, number>();
  private worker: JobWorker | undefined;

  constructor(
    catalog: JobCatalog,
    store: StoreConnection,
    private readonly settings: JobsSettings,
    private readonly app: ModuleRef,
  ) {
    super(catalog, store);
  }

  onModuleInit(): void {
    this.catalog.discover();
    const metrics = this.app.get(Metrics);
    publishJobGauges(metrics, this.store, this.settings.queue);
    metrics.counter('resilience_jobs_exhausted_total', 'Jobs that failed for good in this process.', ['name'], () =>
      Array.from(this.catalog.handlers.keys(), (name) => [{ name }, this.exhausted.get(name) ?? 0] as const),
    );
    const shutdown = this.app.get(Shutdown);
    // What the app closes in `onModuleDestroy` is gone, so no job starts during the shutdown's delay.
    shutdown.begun.addEventListener('abort', () => void this.worker?.pause(true).catch(this.store.report));
    shutdown.onDrain(async (graceOver) => this.worker?.drain(graceOver));
  }

  /** Nothing here is awaited: with the store down the app still starts, and answers its probes. */
  onApplicationBootstrap(): void {
    this.store.ready().catch(this.store.report);
    // A worker that knows no job would only take them from those that do.
    if (this.settings.worker.enabled && this.catalog.handlers.size > 0) void this.work(this.app.get(Shutdown).begun);
  }

  onApplicationShutdown(): Promise<void> {
    return this.store.close();
  }

  /** Keeps trying to start the worker, and then removes old jobs: BullMQ's own removal leaves an idle queue's. */
  private async work(signal: AbortSignal): Promise<void> {
    const { keepSucceeded } = this.settings;
    const sweep = (queue: StoredQueue): Promise<string[]> => queue.clean(keepSucceeded, SWEEP_BATCH);
    while (!signal.aborted) {
      try {
        this.worker ??= await this.startWorker(signal);
        if ((await this.store.use(sweep)).length === SWEEP_BATCH) continue;
      } catch (error) {
        this.store.report(error);
      }
      await sleep(this.worker ? Math.min(keepSucceeded, 60_000) : 1000, undefined, { signal }).catch(() => {});
    }
  }

  private async startWorker(signal: AbortSignal): Promise<JobWorker> {
    const { store, settings, exhausted } = this;
    const connection = await store.queue().then(() => store.backend.connect('worker'));
    const processor = new JobProcessor(store, this.catalog, settings.giveUpAfter);
    const worker = new JobWorker(store, processor, { connection, concurrency: settings.worker.concurrency });
    try {
      await worker.waitUntilReady();
      signal.throwIfAborted();
    } catch (error) {
      await worker.close(true);
      throw error;
    }
    worker.start((event) => {
      exhausted.set(event.jobType, (exhausted.get(event.jobType) ?? 0) + 1);
      this.app.get(ResilienceEvents).publish(event);
    });
    return worker;
  }
}
