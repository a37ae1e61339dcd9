import { Inject, Optional } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import type { Tracer } from '../core/engine/tracer.js';
import { systemClock } from '../core/time/clock.js';
import { BoundedLog } from '../events/bounded-log.js';
import { ResilienceEvents } from '../events/resilience-events.js';
import { EmbeddedStore, type JobHandle, type JobStatus, type JobTransaction } from '../jobs/api/job-scheduler.js';
import { BaseScheduler } from '../jobs/base.scheduler.js';
import { JobCatalog } from '../jobs/job-catalog.js';
import { JobOrigins } from '../jobs/job-origins.js';
import { JobWorker } from '../jobs/run/job-worker.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { RESILIENCE_CONFIG, RESILIENCE_OPTIONS, RESILIENCE_TRACER } from '../nest/feature.js';
import { MemoryJobStore } from './memory-job-store.js';

/** How long a run waits for the steps that it left running, when the config has no jobs section. */
const DEFAULT_LEASE_MS = 10_000;

/** For a test that has no database. */
const EMPTY_TRANSACTION = { query: async () => ({ rows: [] }) };

/**
 * Keeps jobs in memory, and runs them when told to. Everything but the store is the real scheduler's.
 * Use it with `.overrideProvider(JobScheduler).useClass(TestJobScheduler)`.
 */
export class TestJobScheduler extends BaseScheduler {
  /** Every job, as it stands now, in the order enqueued. */
  readonly enqueued: JobStatus[];
  /** @internal */
  readonly catalog: JobCatalog;
  /** @internal */
  protected readonly origins: JobOrigins;
  /** @internal */
  protected readonly store: MemoryJobStore;
  private readonly lastTicks = new Map<string, number>();

  /** @internal */
  constructor(
    @Inject(ModuleRef) app: ModuleRef,
    @Optional() @Inject(RESILIENCE_CONFIG) config?: LoadedConfig,
    @Optional() @Inject(RESILIENCE_OPTIONS) options?: ResilienceModuleOptions,
    @Optional() @Inject(EmbeddedStore) embedded?: unknown,
    @Optional() @Inject(BoundedLog) log = new BoundedLog(),
    @Optional() @Inject(RESILIENCE_TRACER) tracer?: unknown,
    @Optional() @Inject(ResilienceEvents) events?: ResilienceEvents,
  ) {
    super();
    this.catalog = new JobCatalog(app, config);
    this.origins = new JobOrigins(tracer as Tracer | undefined, options?.jobContext);
    const store = new MemoryJobStore(config?.settings.jobs?.worker.lease ?? DEFAULT_LEASE_MS);
    this.store = store;
    this.enqueued = store.jobs;

    const { catalog, origins } = this;
    const rules = {
      classifiers: options?.classifiers ?? [],
      giveUpAfter: config?.settings.jobs?.giveUpAfter ?? Infinity,
    };
    store.startClaiming(new JobWorker({ store, catalog, origins, events, log, clock: systemClock, ...rules }));

    if (embedded instanceof EmbeddedStore) {
      const transaction = embedded.transaction.bind(embedded);
      embedded.transaction = (work) => store.transaction(() => transaction(work));
    }
  }

  /** Runs the jobs, and those that they enqueue, through all their retries with no waiting. One that is postponed stays. */
  async runAll(): Promise<JobStatus[]> {
    this.catalog.discover();
    // A job may cancel or replace another, so the list is looked at anew each time.
    const seen = new Set<JobStatus>();
    const next = (): JobStatus | undefined => this.enqueued.find((job) => !seen.has(job));
    for (let job = next(); job; job = next()) {
      seen.add(job);
      if (job.state === 'waiting' || job.state === 'delayed') await this.run(job);
    }
    return this.enqueued;
  }

  /** Enqueues the job of a `@Recurring`, by the schedule's id. Default time: its next tick, and then the one after. */
  async tick(id: string, at?: Date | string): Promise<JobHandle> {
    this.catalog.discover();
    const ids = this.catalog.schedules.map((one) => one.id);
    const schedule = this.catalog.schedules[ids.indexOf(id)];
    if (!schedule) throw new Error(`No @Recurring has the id "${id}". The ids are: ${ids.join(', ')}.`);

    const tick =
      at === undefined ? schedule.timetable.after(this.lastTicks.get(id) ?? Date.now()) : new Date(at).getTime();
    if (Number.isNaN(tick)) throw new TypeError(`The time of a tick must be a Date or ISO text, not "${String(at)}".`);
    if (tick === Infinity) throw new Error(`The schedule "${id}" is turned off, so it has no next tick. Give a time.`);
    this.lastTicks.set(id, tick);
    return this.enqueueTick(schedule, tick);
  }

  /**
   * Stands for a transaction. The jobs that `work` enqueues with a `transaction` appear when it resolves, and never if
   * it throws. It is given one whose queries find no rows. The embedded store's transactions need none of this.
   */
  transaction<T>(work: (transaction: JobTransaction) => T | PromiseLike<T>): Promise<T> {
    return this.store.transaction(() => work(EMPTY_TRANSACTION));
  }

  private async run(job: JobStatus): Promise<void> {
    if (!this.catalog.handlerOf(job.type)) {
      throw new Error(`No provider of the testing module has the @Job ${job.type}. Add its class.`);
    }
    const end = await this.store.run(job.id);
    if (end?.action === 'retry' || job.state === 'waiting') await this.run(job);
  }
}
