import type { ModuleRef } from '@nestjs/core';
import { systemClock } from '../../core/time/clock.js';
import { Metrics } from '../../metrics/metrics.js';
import { BoundedLog } from '../../events/bounded-log.js';
import type { ResilienceModuleOptions } from '../../nest/module-options.js';
import { ResilienceEvents } from '../../events/resilience-events.js';
import { Shutdown } from '../../lifecycle/shutdown.js';
import { Startup } from '../../lifecycle/startup.js';
import { RESILIENCE_OPTIONS } from '../../nest/tokens.js';
import type { JobCatalog } from '../job-catalog.js';
import type { JobOrigins } from '../job-origins.js';
import type { JobsSettings } from '../jobs-settings.js';
import { logger } from '../logger.js';
import { ScheduleNotes } from '../recurring/schedule-notes.js';
import { publishScheduleGauges, reportOn, type ScheduleReport } from '../recurring/schedule-report.js';
import { Ticker } from '../recurring/ticker.js';
import { JobSupervisor } from '../run/job-supervisor.js';
import { BullmqScheduler } from './bullmq.scheduler.js';
import { publishJobGauges } from './job-metrics.js';
import type { StoreConnection } from './store-connection.js';
import { WorkerHost } from './worker-host.js';

/** Runs the workers and the schedules for as long as the app does. A test that replaces this provider so starts none. */
export class AppScheduler extends BullmqScheduler {
  private readonly worker: WorkerHost;
  private readonly scheduleNotes: ScheduleNotes;
  private supervisor: JobSupervisor | undefined;

  constructor(
    catalog: JobCatalog,
    origins: JobOrigins,
    store: StoreConnection,
    private readonly settings: JobsSettings,
    private readonly app: ModuleRef,
  ) {
    super(catalog, origins, store);
    this.worker = new WorkerHost(store, catalog, settings);
    this.scheduleNotes = new ScheduleNotes((work) => store.use(() => work(store.driver.notes)));
  }

  onModuleInit(): void {
    this.catalog.discover();
    const ticker = this.createTicker();
    const supervisor = this.createSupervisor(ticker);
    this.supervisor = supervisor;

    const metrics = this.app.get(Metrics);
    publishJobGauges(metrics, this.store, this.settings.queue);
    publishScheduleGauges(metrics, () => this.reportOnSchedules(), this.store.report);
    supervisor.publishMetrics(metrics);

    const shutdown = this.app.get(Shutdown);
    // What the app closes in `onModuleDestroy` is gone, so no job starts during the shutdown's delay.
    shutdown.begun.addEventListener('abort', () => supervisor.dispatcher.stop());
    shutdown.onDrain((graceOver) => this.worker.drain(graceOver));

    if (this.settings.worker.enabled) void this.workOnceStarted(supervisor, ticker, shutdown.begun);
  }

  /** Not awaited: with the store down the app still starts, and answers its probes. */
  onApplicationBootstrap(): void {
    void this.store.status.check();
  }

  onApplicationShutdown(): Promise<void> {
    this.supervisor?.stopWatching();
    return this.store.close();
  }

  reportOnSchedules(): Promise<ScheduleReport[]> {
    return reportOn(this.catalog.schedules.all, this.scheduleNotes);
  }

  /** A job may need whatever the app's own hooks set up. */
  private async workOnceStarted(supervisor: JobSupervisor, ticker: Ticker, stopping: AbortSignal): Promise<void> {
    this.store.status.expectWorker();
    await this.app.get(Startup).finished;
    for (const key of this.catalog.schedules.unusedConfig) logger.warn(`${key} is the id of no @Recurring here`);
    supervisor.watch(() => {
      this.worker.work(supervisor, stopping);
      void ticker.run(stopping);
    });
  }

  private createTicker(): Ticker {
    return new Ticker({
      schedules: () => this.catalog.schedules.all,
      notes: this.scheduleNotes,
      enqueue: (schedule, tick) => this.enqueueTick(schedule, tick),
      isUnfinished: (id) => this.isUnfinished(id),
      report: this.store.report,
      log: this.app.get(BoundedLog),
    });
  }

  private createSupervisor(ticker: Ticker): JobSupervisor {
    const { classifiers = [] } = this.app.get<ResilienceModuleOptions>(RESILIENCE_OPTIONS);
    return new JobSupervisor({
      catalog: this.catalog,
      worker: this.worker,
      events: this.app.get(ResilienceEvents),
      log: this.app.get(BoundedLog),
      // Not the app's: a store keeps real time, even in a test whose policies do not.
      clock: systemClock,
      classifiers,
      giveUpAfter: this.settings.giveUpAfter,
      hungAfter: this.settings.worker.hungAfter,
      origins: this.origins,
      onSuccess: (job) => ticker.noteSuccess(job),
    });
  }
}
