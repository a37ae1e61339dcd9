import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { types } from 'node:util';
import { readOptions, required } from '../core/options/read-options.js';
import { duration, type Rule } from '../core/options/rules.js';
import type { EnqueueOptions, JobHandle, JobsOf, JobStatus, JobTransaction } from '../nest/job-tokens.js';
import { JobScheduler } from '../nest/job-tokens.js';
import type { JobCatalog } from './job-catalog.js';
import { encodeArguments } from './storable.js';

const id: Rule<string> = {
  expected: 'a whole number, or text of 1 to 256 characters',
  read: (value) =>
    /^.{1,256}$/s.exec(typeof value === 'string' || Number.isSafeInteger(value) ? String(value) : '')?.[0],
};
const at: Rule<number> = {
  expected: 'a valid Date',
  read: (value) => (types.isDate(value) && value.getTime() >= 0 ? value.getTime() : undefined),
};

/** A job that succeeded stays, so that its id cannot run again. */
export const CANCELLABLE: (string | undefined)[] = ['waiting', 'delayed', 'failed'];

/** `args` is a JSON array. A job may exist already when the app chose its id. */
export type NewJob = { id: string; type: string; name: string; args: string; delay: number; mayExist: boolean };

/** The store could not be reached, or did not answer. An enqueue may still have happened: repeat it with its `id`. */
export class JobStoreUnavailableError extends Error {
  override readonly name = 'JobStoreUnavailableError';
}

/** Checks what is enqueued, for a subclass to store. */
export abstract class BaseScheduler extends JobScheduler {
  /** @internal */
  protected abstract readonly catalog: JobCatalog;

  /** @internal Resolves with the type of the job that now has this id. */
  protected abstract add(job: NewJob, transaction?: JobTransaction): Promise<string | undefined>;

  of<T>(provider: abstract new (...args: never[]) => T, options: EnqueueOptions = {}): JobsOf<T> {
    if (typeof provider !== 'function') throw new TypeError('JobScheduler.of takes the class that has the @Job.');
    const stub =
      (method: string) =>
      (...args: unknown[]) =>
        this.enqueue(provider.prototype, method, args, options);
    // With a `then`, awaiting this object would try to enqueue it.
    return new Proxy({} as JobsOf<T>, { get: (_, key) => (key === 'then' ? undefined : stub(String(key))) });
  }

  private async enqueue(prototype: object, method: string, args: unknown[], given: EnqueueOptions): Promise<JobHandle> {
    const definition = this.catalog.define(prototype, method);
    const { type, label } = definition;
    // A rule's message would print the transaction, and a driver's objects hold passwords.
    const { transaction, ...rest } = given;
    if (transaction !== undefined && typeof transaction?.query !== 'function') {
      throw new TypeError(`${label}: transaction must be an object with query(sql, params).`);
    }
    const options = readOptions(label, { id, delay: duration, at }, rest);
    if ('at' in options && 'delay' in options) throw new TypeError(`${label}: give delay or at, not both.`);
    const delay = Math.ceil(options.delay ?? Math.max((options.at ?? 0) - Date.now(), 0));
    const call = { type, args: encodeArguments(label, args), name: definition.nameFor(args) };
    const job = { ...call, id: options.id ?? randomUUID(), mayExist: 'id' in options, delay };
    const owner = (await this.add(job, transaction)) ?? type;
    if (owner !== type) throw new Error(`${label} was not enqueued: the id "${job.id}" belongs to a ${owner} job.`);
    return { id: job.id, wait: (limit) => this.wait(job.id, limit) };
  }

  private async wait(jobId: string, limit: unknown): Promise<JobStatus | undefined> {
    const options = readOptions('JobHandle.wait', { duration }, { duration: limit });
    const deadline = performance.now() + required('JobHandle.wait', 'duration', options.duration);
    for (let pauseMs = 5; ; pauseMs = Math.min(pauseMs * 2, 250)) {
      const job = await this.get(jobId);
      if (!job || job.state === 'succeeded' || job.state === 'failed' || performance.now() >= deadline) return job;
      await sleep(Math.min(pauseMs, Math.max(deadline - performance.now(), 0)));
    }
  }
}
