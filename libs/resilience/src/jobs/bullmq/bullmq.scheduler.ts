import type { Metrics } from '../../metrics/metrics.js';
import type { JobFailedEvent } from '../../nest/job-tokens.js';
import type { JobCatalog } from '../job-catalog.js';
import type { JobsSettings } from '../jobs-settings.js';
import { StoreScheduler } from '../store.scheduler.js';
import { briefly } from './briefly.js';
import { BullmqStore } from './bullmq.store.js';
import { JobMetrics } from './job-metrics.js';
import { JobProcessor } from './job-processor.js';
import { JobWorker } from './job-worker.js';
import type { StoreConnection } from './store-connection.js';

const SWEEP = { everyMs: 60_000, batch: 1000 };

/** The app's scheduler. Nest calls its hooks, so a test that replaces it starts no worker and opens no store. */
export class BullmqScheduler extends StoreScheduler {
  private readonly metrics: JobMetrics;
  private readonly worker: JobWorker;
  private sweeper: NodeJS.Timeout | undefined;

  constructor(
    catalog: JobCatalog,
    private readonly connection: StoreConnection,
    private readonly settings: JobsSettings,
    metrics: Metrics,
    publish: (event: JobFailedEvent) => void,
  ) {
    super(catalog, new BullmqStore(connection));
    this.metrics = new JobMetrics(connection, metrics, settings.queue);
    const processor = new JobProcessor(connection, catalog, settings.giveUpAfter);
    this.worker = new JobWorker(connection, processor, settings.worker.concurrency, (event) => {
      this.metrics.countExhausted(event.jobType, 1);
      publish(event);
    });
  }

  onModuleInit(): void {
    this.catalog.discover();
    for (const type of this.catalog.handlers.keys()) this.metrics.countExhausted(type, 0);
  }

  /** Nothing here is awaited: with the store down the app still starts, and answers its probes. */
  onApplicationBootstrap(): void {
    this.connection.ready().catch(this.connection.report);
    // A worker that knows no job would only take them from those that do.
    if (!this.settings.worker.enabled || this.catalog.handlers.size === 0) return;
    this.worker.start();
    const everyMs = Math.min(SWEEP.everyMs, this.settings.keepSucceeded);
    this.sweeper = setInterval(() => void this.removeSucceeded().catch(this.connection.report), everyMs).unref();
  }

  /** What the app closes in this hook is gone, so no job starts after it. */
  onModuleDestroy(): void {
    clearInterval(this.sweeper);
    this.worker.stopTakingJobs();
  }

  drain(graceOver: AbortSignal): Promise<void> {
    return this.worker.drain(graceOver);
  }

  onApplicationShutdown(): Promise<void> {
    return briefly(this.connection.close());
  }

  /** On a timer, since BullMQ's own removal costs every job a query and leaves an idle queue's jobs for ever. */
  private async removeSucceeded(): Promise<void> {
    let removed;
    do removed = await this.connection.use((queue) => queue.clean(this.settings.keepSucceeded, SWEEP.batch));
    while (removed.length === SWEEP.batch);
  }
}
