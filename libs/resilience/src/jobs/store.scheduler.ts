import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { types } from 'node:util';
import { read } from '../core/failure/causes.js';
import type { Duration } from '../core/index.js';
import { readOptions, required } from '../core/options/read-options.js';
import { duration, type Rule } from '../core/options/rules.js';
import {
  type EnqueueOptions,
  type JobHandle,
  JobScheduler,
  type JobsOf,
  type JobStatus,
  type JobTransaction,
} from '../nest/job-tokens.js';
import type { JobCatalog } from './job-catalog.js';
import { encodeArguments } from './job-json.js';
import type { JobStore } from './job-store.js';

const LONGEST_ID = 256;
const POLL_MS = { first: 5, longest: 250 };

const RULES = {
  id: {
    expected: `a whole number, or text of 1 to ${LONGEST_ID} characters`,
    read: (value) => {
      const id = Number.isSafeInteger(value) ? String(value) : value;
      return typeof id === 'string' && id !== '' && id.length <= LONGEST_ID ? id : undefined;
    },
  } satisfies Rule<string>,
  delay: duration,
  at: {
    expected: 'a valid Date',
    read: (value) => (types.isDate(value) && !Number.isNaN(value.getTime()) ? value : undefined),
  } satisfies Rule<Date>,
  transaction: {
    expected: 'an object with query(sql, params)',
    read: (value) => value as JobTransaction,
  } satisfies Rule<JobTransaction>,
};

/** A scheduler on any store: it checks what is enqueued, and the store keeps it. */
export class StoreScheduler extends JobScheduler {
  /** @internal */
  protected readonly catalog: JobCatalog;
  private readonly store: JobStore;

  /** @internal */
  constructor(catalog: JobCatalog, store: JobStore) {
    super();
    this.catalog = catalog;
    this.store = store;
  }

  of<T extends object>(provider: abstract new (...args: never[]) => T, options: EnqueueOptions = {}): JobsOf<T> {
    if (typeof provider !== 'function') throw new TypeError('JobScheduler.of takes the class that has the @Job.');
    // With a `then`, awaiting this object would try to enqueue it.
    return new Proxy({} as JobsOf<T>, {
      get: (_, method) =>
        typeof method === 'string' && method !== 'then'
          ? (...args: unknown[]) => this.enqueue(provider.prototype, method, args, options)
          : undefined,
    });
  }

  get(id: string | number): Promise<JobStatus | undefined> {
    return this.store.get(String(id));
  }

  requeue(id: string | number): Promise<boolean> {
    return this.store.requeue(String(id));
  }

  requeueFailed(): Promise<number> {
    return this.store.requeueFailed();
  }

  cancel(id: string | number): Promise<boolean> {
    return this.store.cancel(String(id));
  }

  private async enqueue(prototype: object, method: string, args: unknown[], options: unknown): Promise<JobHandle> {
    const definition = this.catalog.definitionOf(prototype, method);
    const { type, label } = definition;
    const { id: chosenId, delay, at, transaction } = readOptions(label, RULES, options);
    if (at && delay !== undefined) throw new TypeError(`${label}: give delay or at, not both.`);
    // Not left to its rule, whose message would print the object, and a driver's objects hold passwords.
    if (transaction !== undefined && typeof read(transaction, 'query') !== 'function') {
      throw new TypeError(`${label}: transaction must be ${RULES.transaction.expected}.`);
    }
    const id = chosenId ?? randomUUID();
    const job = {
      id,
      type,
      args: encodeArguments(label, args),
      name: definition.nameFor(args),
      delayMs: Math.ceil(at ? Math.max(at.getTime() - Date.now(), 0) : (delay ?? 0)),
      mayExist: chosenId !== undefined,
    };
    const storedType = (await this.store.add(job, transaction)) ?? type;
    if (storedType !== type) {
      throw new Error(`${label} was not enqueued: the id "${id}" belongs to a ${storedType} job. Choose another id.`);
    }
    return { id, wait: (limit) => this.wait(id, limit) };
  }

  private async wait(id: string, limit: Duration): Promise<JobStatus | undefined> {
    const given = readOptions('JobHandle.wait', { duration }, { duration: limit });
    const deadline = performance.now() + required('JobHandle.wait', 'duration', given.duration);
    for (let pause = POLL_MS.first; ; pause = Math.min(pause * 2, POLL_MS.longest)) {
      const job = await this.get(id);
      const left = deadline - performance.now();
      if (!job || job.state === 'succeeded' || job.state === 'failed' || left <= 0) return job;
      await sleep(Math.min(pause, left));
    }
  }
}
