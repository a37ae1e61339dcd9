import type { ModuleRef } from '@nestjs/core';
import { systemClock } from '../core/time/clock.js';
import { BoundedLog } from '../events/bounded-log.js';
import { ResilienceEvents } from '../events/resilience-events.js';
import { Shutdown } from '../lifecycle/shutdown.js';
import { Startup } from '../lifecycle/startup.js';
import { Metrics } from '../metrics/metrics.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { RESILIENCE_OPTIONS } from '../nest/feature.js';
import type { ResolveOptions } from './api/job-scheduler.js';
import { BaseScheduler } from './base.scheduler.js';
import { BacklogReader } from './bullmq/backlog.js';
import { BullmqStore } from './bullmq/bullmq.store.js';
import { publishJobGauges } from './bullmq/job-metrics.js';
import type { StoreConnection } from './bullmq/store-connection.js';
import type { JobCatalog } from './job-catalog.js';
import type { JobOrigins } from './job-origins.js';
import type { JobsSettings } from './jobs-settings.js';
import { logger } from './logger.js';
import { CronScheduler } from './recurring/cron-scheduler.js';
import { publishScheduleGauges } from './recurring/schedule-report.js';
import { JobWorker } from './run/job-worker.js';

const WATCH_EVERY_MS = 1000;

/** Runs the worker and the schedules for as long as the app does. A test that replaces this provider so starts none. */
export class AppScheduler extends BaseScheduler {
  readonly store: BullmqStore;
  readonly backlog: BacklogReader;
  cron!: CronScheduler;
  private worker!: JobWorker;
  private watchdog: NodeJS.Timeout | undefined;

  constructor(
    readonly catalog: JobCatalog,
    protected readonly origins: JobOrigins,
    readonly connection: StoreConnection,
    readonly settings: JobsSettings,
    private readonly app: ModuleRef,
  ) {
    super();
    this.store = new BullmqStore(connection, settings);
    this.backlog = new BacklogReader(connection);
  }

  onModuleInit(): void {
    this.catalog.discover();
    const { app, store, catalog, origins } = this;
    const log = app.get(BoundedLog);
    this.cron = new CronScheduler(this, this.connection, log);
    this.worker = new JobWorker({
      store,
      catalog,
      origins,
      log,
      events: app.get(ResilienceEvents),
      // Not the app's: a store keeps real time, even in a test whose policies do not.
      clock: systemClock,
      classifiers: app.get<ResilienceModuleOptions>(RESILIENCE_OPTIONS).classifiers ?? [],
      giveUpAfter: this.settings.giveUpAfter,
      onSuccess: (id) => this.cron.noteSuccess(id),
    });
    this.publishMetrics(app.get(Metrics));

    const shutdown = this.app.get(Shutdown);
    shutdown.onDrain((graceOver) => this.store.drain(graceOver));
    if (this.settings.worker.enabled) void this.workOnceStarted(shutdown.begun);
  }

  /** Not awaited: with the store down the app still starts, and answers its probes. */
  onApplicationBootstrap(): void {
    void this.connection.status.check();
  }

  onApplicationShutdown(): Promise<void> {
    clearInterval(this.watchdog);
    return this.connection.close();
  }

  /** A tick that a person has ended is no longer late. */
  override async resolve(id: string | number, options: ResolveOptions): Promise<boolean> {
    const isResolved = await super.resolve(id, options);
    if (isResolved && options.step === undefined) await this.cron.noteSuccess(String(id));
    return isResolved;
  }

  /** A job may need whatever the app's own hooks set up. */
  private async workOnceStarted(stopping: AbortSignal): Promise<void> {
    const { catalog, worker } = this;
    this.connection.status.expectWorker();
    await this.app.get(Startup).finished;
    for (const key of catalog.unusedSchedules) logger.warn(`${key} is the id of no @Recurring here`);

    let hasStarted = false;
    const look = (): void => {
      worker.findHung(this.settings.worker.hungAfter);
      for (const { message } of catalog.discoverInLazyModules()) {
        worker.warnOnce(`A lazily loaded module has a job that cannot run: ${message}`);
      }
      // A worker that knows no job would only take them from those that do.
      if (hasStarted || catalog.types.length === 0) return;
      hasStarted = true;
      worker.start(stopping);
      void this.cron.run(stopping);
    };
    this.watchdog = setInterval(look, WATCH_EVERY_MS).unref();
    look();
  }

  private publishMetrics(metrics: Metrics): void {
    publishJobGauges(metrics, this.connection, this.backlog, this.settings.queue);
    publishScheduleGauges(metrics, this.cron);

    const byType = (valueOf: (type: string) => number) => () =>
      this.catalog.types.map((type) => [{ name: type }, valueOf(type)] as const);
    const failed = byType((type) => this.worker.failuresByType.get(type) ?? 0);
    const { hungAfter } = this.settings.worker;
    const hung = byType((type) => this.worker.findHung(hungAfter).filter((job) => job.type === type).length);
    metrics.counter('resilience_jobs_exhausted_total', 'Jobs that failed for good in this process.', ['name'], failed);
    metrics.gauge('resilience_jobs_hung', 'Jobs that have run here for longer than worker.hung-after.', ['name'], hung);
  }
}
