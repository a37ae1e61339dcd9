import { Inject, Injectable, Optional } from '@nestjs/common';
import { ModuleRef, ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { JobCatalog } from '../jobs/job-catalog.js';
import { encodeResult } from '../jobs/job-json.js';
import { isCancellable, type JobStore, type NewJob } from '../jobs/job-store.js';
import { StoreScheduler } from '../jobs/store.scheduler.js';
import { describeError } from '../jobs/stored-text.js';
import { AppProviders } from '../nest/app-providers.js';
import { JobFailedEvent, type JobStatus } from '../nest/job-tokens.js';
import { ResilienceEvents } from '../nest/resilience-events.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';

/**
 * Keeps jobs in memory, and runs them when told to. It checks arguments and judges errors as the real one does.
 * Use it with `.overrideProvider(JobScheduler).useClass(TestJobScheduler)`.
 */
@Injectable()
export class TestJobScheduler extends StoreScheduler {
  private readonly memory: MemoryStore;

  /** @internal */
  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(ModuleRef) moduleRef: ModuleRef,
    @Optional() @Inject(RESILIENCE_CONFIG) config?: LoadedConfig,
    @Optional() @Inject(ResilienceEvents) private readonly events?: ResilienceEvents,
  ) {
    const memory = new MemoryStore();
    const lookup = (key: string): unknown => config?.lookup(key) ?? new AppProviders(modules).configService()?.get(key);
    super(new JobCatalog(modules, moduleRef, lookup), memory);
    this.memory = memory;
  }

  /** Every job, as it stands now, in the order enqueued. */
  get enqueued(): JobStatus[] {
    return [...this.memory.jobs.values()];
  }

  /**
   * Runs the jobs, and those that they enqueue, through all their retries with no waiting.
   * A postponed job stays delayed until the next call. Resolves with {@link enqueued}.
   */
  async runAll(): Promise<JobStatus[]> {
    this.catalog.discover();
    for (const id of this.memory.jobs.keys()) while (await this.runOnce(this.memory.jobs.get(id)!));
    return this.enqueued;
  }

  /** True when the job is to be tried again. */
  private async runOnce({ id, type, args, state, attempts, history }: JobStatus): Promise<boolean> {
    if (state !== 'waiting' && state !== 'delayed') return false;
    const handler = this.catalog.handlers.get(type);
    if (!handler) throw new Error(`No provider of the testing module has the @Job ${type}. Add its class.`);
    const attempt = attempts + 1;
    this.memory.update(id, { state: 'running' });
    try {
      const result = encodeResult(await this.catalog.run(handler, JSON.parse(JSON.stringify(args)), attempt));
      this.memory.update(id, { state: 'succeeded', attempts: attempt, ...(result && { result: JSON.parse(result) }) });
      return false;
    } catch (error) {
      const { outcome } = handler.definition.judge(error, attempt);
      this.memory.update(id, {
        state: outcome === 'failed' ? 'failed' : 'delayed',
        attempts: outcome === 'postponed' ? attempts : attempt,
        history: [...history, { attempt, at: new Date(), outcome, error: describeError(error) }],
      });
      if (outcome === 'failed') this.events?.publish(new JobFailedEvent(id, type, args, error, attempt));
      return outcome === 'retried';
    }
  }
}

class MemoryStore implements JobStore {
  readonly jobs = new Map<string, JobStatus>();

  async add({ id, type, name, args, delayMs }: NewJob): Promise<string> {
    const state = delayMs > 0 ? 'delayed' : 'waiting';
    const job = this.jobs.get(id) ?? { id, type, name, args: JSON.parse(args), state, attempts: 0, history: [] };
    this.jobs.set(id, job);
    return job.type;
  }

  async get(id: string): Promise<JobStatus | undefined> {
    return this.jobs.get(id);
  }

  async requeue(id: string): Promise<boolean> {
    const failed = this.jobs.get(id)?.state === 'failed';
    if (failed) this.update(id, { state: 'waiting', attempts: 0 });
    return failed;
  }

  async requeueFailed(): Promise<number> {
    return (await Promise.all(Array.from(this.jobs.keys(), (id) => this.requeue(id)))).filter(Boolean).length;
  }

  async cancel(id: string): Promise<boolean> {
    return isCancellable(this.jobs.get(id)?.state) && this.jobs.delete(id);
  }

  update(id: string, change: Partial<JobStatus>): void {
    this.jobs.set(id, { ...this.jobs.get(id)!, ...change });
  }
}
