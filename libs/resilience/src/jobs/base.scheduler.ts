import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { readOptions, required } from '../core/options/read-options.js';
import { duration } from '../core/options/rules.js';
import { enqueuersOf } from './api/job-methods.js';
import type { EnqueueOptions, JobHandle, JobsOf, RequeueOptions, ResolveOptions } from './api/job-scheduler.js';
import { JobActionRefusedError, JobScheduler } from './api/job-scheduler.js';
import type { JobStatus } from './api/job-status.js';
import { cancel, changeJob, requeue, requeueIfCertain, resolveJob, resolveStep, statusOf } from './job-actions.js';
import type { JobCatalog } from './job-catalog.js';
import type { JobDefinition } from './job-definition.js';
import type { JobOrigins } from './job-origins.js';
import type { JobChange, JobStore, NewJob, StoredJob } from './job-store.js';
import type { Schedule } from './recurring/schedule.js';
import { readEnqueueOptions, readId, readRequeueOptions, readResolveOptions } from './scheduler-options.js';
import { encodeArguments } from './storable.js';

const FIRST_POLL_MS = 5;
const SLOWEST_POLL_MS = 250;
const REQUEUED_AT_ONCE = 100;

/** The scheduler on any store. */
export abstract class BaseScheduler extends JobScheduler {
  /** @internal */
  protected abstract readonly catalog: JobCatalog;
  /** @internal */
  protected abstract readonly origins: JobOrigins;
  /** @internal */
  protected abstract readonly store: JobStore;

  of<T>(provider: abstract new (...args: never[]) => T, options: EnqueueOptions = {}): JobsOf<T> {
    return enqueuersOf(provider, async (method, args) => {
      const definition = this.catalog.define(provider.prototype, method);
      return this.enqueue(definition, args, options);
    });
  }

  async get(id: string | number): Promise<JobStatus | undefined> {
    const validId = readId(id);
    const job = validId === undefined ? undefined : await this.store.read(validId);
    return job && statusOf(job);
  }

  async requeue(id: string | number, options: RequeueOptions = {}): Promise<boolean> {
    const { run } = readRequeueOptions(options);
    return this.change(id, (job) => requeue(job, run));
  }

  async requeueFailed(): Promise<number> {
    const ids = await this.store.failedIds();
    let count = 0;
    for (let first = 0; first < ids.length; first += REQUEUED_AT_ONCE) {
      const some = ids.slice(first, first + REQUEUED_AT_ONCE);
      const requeued = await Promise.all(some.map((id) => this.change(id, requeueIfCertain).catch(leaveIfRefused)));
      count += requeued.filter(Boolean).length;
    }
    return count;
  }

  async resolve(id: string | number, options: ResolveOptions): Promise<boolean> {
    const { step, result, run } = readResolveOptions(options);
    return this.change(id, (job) =>
      step === undefined ? resolveJob(job, result, run) : resolveStep(job, step, result, run),
    );
  }

  cancel(id: string | number): Promise<boolean> {
    return this.change(id, cancel);
  }

  /** @internal A tick has no enqueuer. During a deploy its job may exist already with another type, and then stands. */
  protected async enqueueTick(schedule: Schedule, tick: number): Promise<JobHandle> {
    const job = newJob(schedule.job, [new Date(tick).toISOString()], schedule.jobIdOf(tick), 0);
    await this.store.addIfAbsent(job);
    return this.handleOf(job);
  }

  private enqueue(definition: JobDefinition, args: unknown[], options: EnqueueOptions): Promise<JobHandle> {
    const { label } = definition;
    const { id, delay, transaction } = readEnqueueOptions(label, options);
    const job = newJob(definition, args, id, delay);
    return this.origins.capture(job, async (origin) => {
      const storedType = (await this.store.addIfAbsent({ ...job, ...origin }, transaction)) ?? job.type;
      if (storedType === job.type) return this.handleOf(job);
      throw new Error(`${label} was not enqueued: the id "${job.id}" belongs to a ${storedType} job.`);
    });
  }

  private async change(id: string | number, decide: (job: StoredJob) => JobChange | undefined): Promise<boolean> {
    const validId = readId(id);
    return validId !== undefined && changeJob(this.store, validId, decide);
  }

  private handleOf({ id }: NewJob): JobHandle {
    return { id, wait: (limit) => this.wait(id, limit) };
  }

  private async wait(id: string, limit: unknown): Promise<JobStatus | undefined> {
    const options = readOptions('JobHandle.wait', { duration }, { duration: limit });
    const deadline = performance.now() + required('JobHandle.wait', 'duration', options.duration);
    for (let pollMs = FIRST_POLL_MS; ; pollMs = Math.min(pollMs * 2, SLOWEST_POLL_MS)) {
      const job = await this.get(id);
      const timeLeftMs = deadline - performance.now();
      if (!job || hasEnded(job) || timeLeftMs <= 0) return job;
      await sleep(Math.min(pollMs, timeLeftMs));
    }
  }
}

function newJob(definition: JobDefinition, args: unknown[], id: string | undefined, delay: number): NewJob {
  return {
    id: id ?? randomUUID(),
    type: definition.type,
    args: encodeArguments(definition.label, args),
    name: definition.nameFor(args),
    lane: definition.lane,
    delay,
    mayExist: id !== undefined,
    hasEffects: definition.settings.idempotent === false,
  };
}

function hasEnded({ state }: JobStatus): boolean {
  return state === 'succeeded' || state === 'failed';
}

function leaveIfRefused(error: unknown): false {
  if (error instanceof JobActionRefusedError) return false;
  throw error;
}
