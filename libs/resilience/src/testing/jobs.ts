import { Inject, Optional } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { BaseScheduler, CANCELLABLE, type NewJob } from '../jobs/base.scheduler.js';
import { JobCatalog } from '../jobs/job-catalog.js';
import { describeError } from '../jobs/storable.js';
import { JobFailedEvent, type JobStatus } from '../nest/job-tokens.js';
import { ResilienceEvents } from '../nest/resilience-events.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';

/**
 * Keeps jobs in memory, and runs them when told to. It checks arguments and judges errors as the real one does.
 * Use it with `.overrideProvider(JobScheduler).useClass(TestJobScheduler)`.
 */
export class TestJobScheduler extends BaseScheduler {
  /** Every job, as it stands now, in the order enqueued. */
  readonly enqueued: JobStatus[] = [];
  /** @internal */
  protected readonly catalog: JobCatalog;
  @Optional() @Inject(ResilienceEvents) private readonly events?: ResilienceEvents;

  /** @internal */
  constructor(@Inject(ModuleRef) app: ModuleRef, @Optional() @Inject(RESILIENCE_CONFIG) config?: LoadedConfig) {
    super();
    this.catalog = new JobCatalog(app, config);
  }

  /** Runs the jobs, and those that they enqueue, through all their retries with no waiting. One that is postponed stays. */
  async runAll(): Promise<JobStatus[]> {
    this.catalog.discover();
    for (const job of this.enqueued) if (job.state === 'waiting' || job.state === 'delayed') await this.run(job);
    return this.enqueued;
  }

  async get(id: string | number): Promise<JobStatus | undefined> {
    return this.enqueued.find((job) => job.id === String(id));
  }

  async requeue(id: string | number): Promise<boolean> {
    const job = await this.get(id);
    return job?.state === 'failed' && Boolean(Object.assign(job, { state: 'waiting', attempts: 0 }));
  }

  async requeueFailed(): Promise<number> {
    return (await Promise.all(this.enqueued.map(({ id }) => this.requeue(id)))).filter(Boolean).length;
  }

  async cancel(id: string | number): Promise<boolean> {
    const index = this.enqueued.findIndex((job) => job.id === String(id) && CANCELLABLE.includes(job.state));
    return index >= 0 && this.enqueued.splice(index, 1).length > 0;
  }

  /** @internal */
  protected async add({ id, type, name, args, delay }: NewJob): Promise<string> {
    const known = this.enqueued.find((job) => job.id === id);
    const state = delay > 0 ? 'delayed' : 'waiting';
    if (!known) this.enqueued.push({ id, type, name, args: JSON.parse(args), state, attempts: 0, history: [] });
    return known?.type ?? type;
  }

  private async run(job: JobStatus): Promise<void> {
    const handler = this.catalog.handlers.get(job.type);
    if (!handler) throw new Error(`No provider of the testing module has the @Job ${job.type}. Add its class.`);
    const attempt = job.attempts + 1;
    Object.assign(job, { state: 'running' });
    try {
      const result = await this.catalog.run(handler, JSON.stringify(job.args), attempt);
      Object.assign(job, { state: 'succeeded', attempts: attempt }, result && { result: JSON.parse(result) });
    } catch (error) {
      const { outcome } = handler.definition.judge(error, attempt);
      job.history.push({ attempt, at: new Date(), outcome, error: describeError(error) });
      Object.assign(job, outcome === 'postponed' ? { state: 'delayed' } : { state: 'failed', attempts: attempt });
      if (outcome === 'retried') await this.run(job);
      if (outcome === 'failed') this.events?.publish(new JobFailedEvent(job.id, job.type, job.args, error, attempt));
    }
  }
}
