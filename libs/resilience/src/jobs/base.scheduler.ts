import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { readOptions, required } from '../core/options/read-options.js';
import { duration } from '../core/options/rules.js';
import { enqueuersOf } from './api/job-methods.js';
import type { EnqueueOptions, JobHandle, JobsOf, JobTransaction } from './api/job-scheduler.js';
import { JobScheduler } from './api/job-scheduler.js';
import type { JobStatus } from './api/job-status.js';
import { readEnqueueOptions } from './enqueue-options.js';
import type { JobCatalog } from './job-catalog.js';
import type { JobDefinition } from './job-definition.js';
import type { JobOrigins } from './job-origins.js';
import type { JobOrigin } from './job-store.js';
import type { Schedule } from './recurring/schedule.js';
import { encodeArguments } from './storable.js';

const FIRST_POLL_MS = 5;
const SLOWEST_POLL_MS = 250;

/** A job that succeeded stays, so that its id cannot run again. */
export const CANCELLABLE: (string | undefined)[] = ['waiting', 'delayed', 'failed'];

export interface NewJob extends JobOrigin {
  readonly id: string;
  readonly type: string;
  readonly name: string;
  readonly lane: string;
  /** A JSON array. */
  readonly args: string;
  /** In milliseconds. */
  readonly delay: number;
  /** The app chose the id, so a job may have it already. */
  readonly mayExist: boolean;
}

/** The store could not be reached, or did not answer. An enqueue may still have happened: repeat it with its `id`. */
export class JobStoreUnavailableError extends Error {
  override readonly name = 'JobStoreUnavailableError';
}

/** Checks what is enqueued, for a subclass to store. */
export abstract class BaseScheduler extends JobScheduler {
  /** @internal */
  protected abstract readonly catalog: JobCatalog;
  /** @internal */
  protected abstract readonly origins: JobOrigins;

  /** @internal Stores the job unless its id is taken. Resolves with the type of the job that now has this id. */
  protected abstract add(job: NewJob, transaction?: JobTransaction): Promise<string | undefined>;

  of<T>(provider: abstract new (...args: never[]) => T, options: EnqueueOptions = {}): JobsOf<T> {
    return enqueuersOf(provider, async (method, args) => {
      const definition = this.catalog.define(provider.prototype, method);
      return this.enqueue(definition, args, options);
    });
  }

  /** @internal A tick has no enqueuer. During a deploy its job may exist already with another type, and then stands. */
  protected async enqueueTick(schedule: Schedule, tick: number): Promise<JobHandle> {
    const job = newJob(schedule.job, [new Date(tick).toISOString()], schedule.jobIdOf(tick), 0);
    await this.add(job);
    return this.handleOf(job);
  }

  private enqueue(definition: JobDefinition, args: unknown[], options: EnqueueOptions): Promise<JobHandle> {
    const { id, delay, transaction } = readEnqueueOptions(definition.label, options);
    const job = newJob(definition, args, id, delay);
    return this.origins.capture(job, (origin) => this.submit({ ...job, ...origin }, definition, transaction));
  }

  private async submit(job: NewJob, { label }: JobDefinition, transaction?: JobTransaction): Promise<JobHandle> {
    const storedType = (await this.add(job, transaction)) ?? job.type;
    if (storedType !== job.type) {
      throw new Error(`${label} was not enqueued: the id "${job.id}" belongs to a ${storedType} job.`);
    }
    return this.handleOf(job);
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
  };
}

function hasEnded({ state }: JobStatus): boolean {
  return state === 'succeeded' || state === 'failed';
}
