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
import { CronScheduler } from '../recurring/cron-scheduler.js';
import { publishScheduleGauges, type ScheduleReport } from '../recurring/schedule-report.js';
import { JobSupervisor } from '../run/job-supervisor.js';
import { BullmqScheduler } from './bullmq.scheduler.js';
import { publishJobGauges } from './job-metrics.js';
import type { StoreConnection } from './store-connection.js';
import { WorkerHost } from './worker-host.js';

/** Runs the workers and the schedules for as long as the app does. A test that replaces this provider so starts none. */
export class AppScheduler extends BullmqScheduler {
  private readonly worker: WorkerHost;
  private cron: CronScheduler | undefined;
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
  }

  onModuleInit(): void {
    this.catalog.discover();
    const cron = this.createCronScheduler();
    this.cron = cron;
    const supervisor = this.createSupervisor(cron);
    this.supervisor = supervisor;

    const metrics = this.app.get(Metrics);
    publishJobGauges(metrics, this.store, this.settings.queue);
    publishScheduleGauges(metrics, cron);
    supervisor.publishMetrics(metrics);

    const shutdown = this.app.get(Shutdown);
    // What the app closes in `onModuleDestroy` is gone, so no job starts during the shutdown's delay.
    shutdown.begun.addEventListener('abort', () => supervisor.dispatcher.stop());
    shutdown.onDrain((graceOver) => this.worker.drain(graceOver));

    if (this.settings.worker.enabled) void this.workOnceStarted(supervisor, cron, shutdown.begun);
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
    return this.cron!.report();
  }

  /** A job may need whatever the app's own hooks set up. */
  private async workOnceStarted(supervisor: JobSupervisor, cron: CronScheduler, stopping: AbortSignal): Promise<void> {
    this.store.status.expectWorker();
    await this.app.get(Startup).finished;
    for (const key of this.catalog.schedules.unusedConfig) logger.warn(`${key} is the id of no @Recurring here`);
    supervisor.watch(() => {
      this.worker.work(supervisor, stopping);
      void cron.run(stopping);
    });
  }

  private createCronScheduler(): CronScheduler {
    const { store } = this;
    const { notes } = store.driver;
    return new CronScheduler({
      schedules: () => this.catalog.schedules.all,
      store: {
        metadata: {
          read: (...args) => store.use(() => notes.read(...args)),
          add: (...args) => store.use(() => notes.add(...args)),
          replace: (...args) => store.use(() => notes.replace(...args)),
        },
        now: () => store.use(() => store.driver.probe()),
        enqueueTick: (schedule, tick) => this.enqueueTick(schedule, tick),
        isUnfinished: (id) => this.isUnfinished(id),
      },
      onError: store.report,
      log: this.app.get(BoundedLog),
    });
  }

  private createSupervisor(cron: CronScheduler): JobSupervisor {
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
      onSuccess: (job) => cron.noteSuccess(job.id),
    });
  }
}
