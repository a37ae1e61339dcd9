import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { readOptions, required } from '../core/options/read-options.js';
import { duration } from '../core/options/rules.js';
import { enqueuersOf } from './api/job-methods.js';
import {
  type ActionOptions,
  type Actor,
  type EnqueueOptions,
  JobActionRefusedError,
  type JobFilter,
  type JobHandle,
  type JobPage,
  JobScheduler,
  type JobsOf,
  type JobStatus,
  type JobTransaction,
  type ListOptions,
  type ResolveOptions,
} from './api/job-scheduler.js';
import {
  abort,
  cancel,
  changeJob,
  requeue,
  requeueIfCertain,
  requireReplaceable,
  requireRun,
  resolveJob,
  resolveStep,
  runNow,
  statusOf,
} from './job-actions.js';
import type { JobCatalog } from './job-catalog.js';
import type { JobDefinition } from './job-definition.js';
import type { JobOrigins } from './job-origins.js';
import { type Position, summaryOf, toCursor } from './job-search.js';
import type { JobChange, JobStore, NewJob, StoredJob } from './job-store.js';
import { isAction, stamp } from './journal.js';
import { logAction } from './logger.js';
import type { Schedule } from './recurring/schedule.js';
import {
  readActionOptions,
  readBulkOptions,
  readEnqueueOptions,
  readId,
  readListOptions,
  readResolveOptions,
} from './scheduler-options.js';
import { encodeArguments } from './storable.js';

const FIRST_POLL_MS = 5;
const SLOWEST_POLL_MS = 250;
/** Fewer than the store has connections, so that enqueues do not wait behind them. */
const REQUEUED_AT_ONCE = 4;
const REQUEUE_PAGE = 5000;

type Rule = (job: StoredJob) => JobChange | undefined;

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
    const job = await this.readJob(id);
    return job && statusOf(job);
  }

  async list(options: ListOptions = {}): Promise<JobPage> {
    const { limit, ...query } = readListOptions(options);
    const found = await this.store.list({ ...query, limit: limit + 1 });
    const cursor = found.length > limit ? toCursor(found[limit - 1]!) : undefined;
    return { jobs: found.slice(0, limit).map(summaryOf), cursor };
  }

  requeue(id: string | number, options: ActionOptions = {}): Promise<boolean> {
    return this.act('requeue', id, requeue, options);
  }

  async requeueFailed(options: JobFilter & Actor = {}, actor: Actor = {}): Promise<number> {
    const { by, ...filter } = readBulkOptions({ ...readBulkOptions(options), ...actor });
    let count = 0;
    const requeueEach = async (ids: Iterable<string>): Promise<void> => {
      for (const id of ids) if (await this.change(id, requeueIfCertain, { by }).catch(leaveIfRefused)) count++;
    };

    try {
      for await (const page of this.failedIds(filter)) {
        const shared = page.values();
        await Promise.all(Array.from({ length: REQUEUED_AT_ONCE }, () => requeueEach(shared)));
      }
    } finally {
      if (count > 0) logAction(`requeue of ${count} failed job(s)`, by);
    }
    return count;
  }

  async resolve(id: string | number, options: ResolveOptions): Promise<boolean> {
    const { step, result, ...action } = readResolveOptions(options);
    const rule: Rule = (job) => (step === undefined ? resolveJob(job, result) : resolveStep(job, step, result));
    return this.act('resolve', id, rule, action);
  }

  cancel(id: string | number, options: ActionOptions = {}): Promise<boolean> {
    return this.act('cancel', id, cancel, options);
  }

  abort(id: string | number, options: Actor = {}): Promise<boolean> {
    return this.act('abort', id, abort, options);
  }

  /** @internal Ends a job's delay. */
  runNow(id: string | number, options: Actor = {}): Promise<boolean> {
    return this.act('run-now', id, runNow, options);
  }

  /** @internal */
  async readJob(id: string | number): Promise<StoredJob | undefined> {
    const validId = readId(id);
    return validId === undefined ? undefined : this.store.read(validId);
  }

  /** @internal */
  async act(action: string, id: string | number, rule: Rule, options: ActionOptions): Promise<boolean> {
    const { run, by } = readActionOptions(action, options);
    const isDone = await this.change(id, rule, { run, by });
    if (isDone) logAction(`${action} of job ${JSON.stringify(String(id))}`, by);
    return isDone;
  }

  /** @internal A tick has no enqueuer. During a deploy its job may exist already with another type, and then stands. */
  protected async enqueueTick(schedule: Schedule, tick: number): Promise<JobHandle> {
    const job = newJob(schedule.job, [new Date(tick).toISOString()], schedule.jobIdOf(tick), 0);
    await this.store.addIfAbsent(job);
    return this.handleOf(job);
  }

  private enqueue(definition: JobDefinition, args: unknown[], options: EnqueueOptions): Promise<JobHandle> {
    const { label } = definition;
    const { id, delay, transaction, replace, by } = readEnqueueOptions(label, options);
    const job = newJob(definition, args, id, delay);
    return this.origins.capture(job, async (origin) => {
      const whole = { ...job, ...origin };
      const storedType = await (replace
        ? this.replace(whole, transaction, by)
        : this.store.addIfAbsent(whole, transaction));
      if (storedType === undefined || storedType === job.type) return this.handleOf(job);
      throw new Error(`${label} was not enqueued: the id "${job.id}" belongs to a ${storedType} job.`);
    });
  }

  /** Resolves with the type of the job that keeps the id, if that is another. */
  private async replace(job: NewJob, transaction?: JobTransaction, by?: string): Promise<string | undefined> {
    for (;;) {
      const old = await this.store.read(job.id, transaction);
      if (!old) {
        if ((await this.store.addIfAbsent(job, transaction)) === undefined) return undefined;
        continue;
      }
      if (old.type !== job.type) return old.type;

      requireReplaceable(old, job);
      if (await this.store.replaceIfUnchanged(old, job, { ...stamp(0), outcome: 'replaced', by }, transaction)) {
        logAction(`replace of job ${JSON.stringify(job.id)}`, by);
        return undefined;
      }
    }
  }

  private async change(id: string | number, rule: Rule, { run, by }: ActionOptions): Promise<boolean> {
    const validId = readId(id);
    if (validId === undefined) return false;
    return changeJob(this.store, validId, (job) => {
      requireRun(job, run);
      const change = rule(job);
      return (
        change && { ...change, append: change.append?.map((entry) => (isAction(entry) ? { ...entry, by } : entry)) }
      );
    });
  }

  /** Each page is older than the one before, so a job that fails again at once is not met twice. */
  private async *failedIds(filter: JobFilter): AsyncIterable<string[]> {
    if ((filter.state ?? 'failed') !== 'failed') return;
    let before: Position | undefined;
    do {
      const page = await this.store.list({ ...filter, state: 'failed', before, limit: REQUEUE_PAGE });
      before = page[REQUEUE_PAGE - 1];
      yield page.map(({ id }) => id).reverse();
    } while (before);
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
    needsReview: definition.settings.idempotent === false,
  };
}

function hasEnded({ state }: JobStatus): boolean {
  return state === 'succeeded' || state === 'failed';
}

function leaveIfRefused(error: unknown): false {
  if (error instanceof JobActionRefusedError) return false;
  throw error;
}
