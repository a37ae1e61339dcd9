import { Inject, Optional } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import type { Tracer } from '../core/engine/tracer.js';
import { EmbeddedStore } from '../jobs/api/embedded-store.js';
import type { JobHandle, JobTransaction } from '../jobs/api/job-scheduler.js';
import type { JobStatus } from '../jobs/api/job-status.js';
import { BaseScheduler, CANCELLABLE, type NewJob } from '../jobs/base.scheduler.js';
import { JobCatalog } from '../jobs/job-catalog.js';
import { JobOrigins } from '../jobs/job-origins.js';
import { endedUncertain } from '../jobs/run/history.js';
import { JobLog } from '../jobs/run/job-log.js';
import { JobRunner } from '../jobs/run/job-runner.js';
import { BoundedLog } from '../events/bounded-log.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { ResilienceEvents } from '../events/resilience-events.js';
import { RESILIENCE_CONFIG, RESILIENCE_OPTIONS, RESILIENCE_TRACER } from '../nest/tokens.js';
import { claimInMemory, type HiddenParts, settleInMemory } from './memory-job.js';
import { TestTransactions } from './test-transactions.js';

/** For a test that has no database. */
const EMPTY_TRANSACTION = { query: async () => ({ rows: [] }) };

/**
 * Keeps jobs in memory, and runs them when told to. It checks arguments and judges errors as the real one does.
 * Use it with `.overrideProvider(JobScheduler).useClass(TestJobScheduler)`.
 */
export class TestJobScheduler extends BaseScheduler {
  /** Every job, as it stands now, in the order enqueued. */
  readonly enqueued: JobStatus[] = [];
  /** @internal */
  protected readonly catalog: JobCatalog;
  /** @internal */
  protected readonly origins: JobOrigins;
  private readonly runner: JobRunner;
  private readonly hiddenParts = new WeakMap<JobStatus, HiddenParts>();
  private readonly lastTicks = new Map<string, number>();
  private readonly transactions = new TestTransactions((job) => this.store(job));
  @Optional() @Inject(ResilienceEvents) private readonly events?: ResilienceEvents;

  /** @internal */
  constructor(
    @Inject(ModuleRef) app: ModuleRef,
    @Optional() @Inject(RESILIENCE_CONFIG) config?: LoadedConfig,
    @Optional() @Inject(RESILIENCE_OPTIONS) options?: ResilienceModuleOptions,
    @Optional() @Inject(EmbeddedStore) embedded?: unknown,
    @Optional() @Inject(BoundedLog) log = new BoundedLog(),
    @Optional() @Inject(RESILIENCE_TRACER) tracer?: unknown,
  ) {
    super();
    this.catalog = new JobCatalog(app, config);
    this.origins = new JobOrigins(tracer as Tracer | undefined, options?.jobContext);
    this.runner = new JobRunner({
      classifiers: options?.classifiers ?? [],
      giveUpAfter: config?.settings.jobs?.giveUpAfter ?? Infinity,
      log: new JobLog(log),
      origins: this.origins,
    });
    if (embedded instanceof EmbeddedStore) this.transactions.follow(embedded);
  }

  /** Runs the jobs, and those that they enqueue, through all their retries with no waiting. One that is postponed stays. */
  async runAll(): Promise<JobStatus[]> {
    this.catalog.discover();
    for (const job of this.enqueued) {
      if (job.state === 'waiting' || job.state === 'delayed') await this.run(job);
    }
    return this.enqueued;
  }

  /** Enqueues the job of a `@Recurring`, by the schedule's id. Default time: its next tick, and then the one after. */
  async tick(id: string, at?: Date | string): Promise<JobHandle> {
    this.catalog.discover();
    const { all } = this.catalog.schedules;
    const schedule = all.find((one) => one.id === id);
    if (!schedule)
      throw new Error(`No @Recurring has the id "${id}". The ids are: ${all.map((one) => one.id).join(', ')}.`);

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
    return this.transactions.run(() => work(EMPTY_TRANSACTION));
  }

  async get(id: string | number): Promise<JobStatus | undefined> {
    return this.find(id);
  }

  async requeue(id: string | number): Promise<boolean> {
    const job = this.find(id);
    if (job?.state !== 'failed') return false;
    Object.assign(job, { state: 'waiting', attempts: 0 });
    return true;
  }

  async requeueFailed(): Promise<number> {
    const failed = this.enqueued.filter(({ state, history }) => state === 'failed' && !endedUncertain(history));
    await Promise.all(failed.map(({ id }) => this.requeue(id)));
    return failed.length;
  }

  async cancel(id: string | number): Promise<boolean> {
    const job = this.find(id);
    if (!job || !CANCELLABLE.includes(job.state)) return false;
    this.enqueued.splice(this.enqueued.indexOf(job), 1);
    return true;
  }

  /** @internal */
  protected async add(job: NewJob, transaction?: JobTransaction): Promise<string> {
    const uncommitted = transaction && this.transactions.uncommitted();
    const known = this.find(job.id) ?? uncommitted?.find(({ id }) => id === job.id);
    if (known) return known.type;

    if (uncommitted) uncommitted.push(job);
    else this.store(job);
    return job.type;
  }

  private find(id: string | number): JobStatus | undefined {
    return this.enqueued.find((job) => job.id === String(id));
  }

  private store({ id, type, name, args, delay, context, trace }: NewJob): void {
    if (this.find(id)) return;
    const state = delay > 0 ? 'delayed' : 'waiting';
    const job: JobStatus = { id, type, name, args: JSON.parse(args), state, attempts: 0, history: [] };
    this.enqueued.push(job);
    this.hiddenParts.set(job, { context, trace, steps: [] });
  }

  private async run(job: JobStatus): Promise<void> {
    const handler = this.catalog.handlerOf(job.type);
    if (!handler) throw new Error(`No provider of the testing module has the @Job ${job.type}. Add its class.`);

    const end = await this.runner.run(claimInMemory(job, this.hiddenParts.get(job)), handler);
    settleInMemory(job, end);
    if (end.action === 'fail') this.events?.publish(end.event);
    if (end.action === 'retry') await this.run(job);
  }
}
