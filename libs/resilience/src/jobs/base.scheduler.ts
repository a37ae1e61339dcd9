import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { types } from 'node:util';
import { readOptions, required } from '../core/options/read-options.js';
import { duration, flag, oneOf, type Rule, text, wholeNumber } from '../core/options/rules.js';
import { enqueuersOf } from './api/job-methods.js';
import type {
  ActionOptions,
  Actor,
  EnqueueOptions,
  JobFilter,
  JobHandle,
  JobPage,
  JobsOf,
  JobStatus,
  JobTransaction,
  ListOptions,
  ResolveOptions,
} from './api/job-scheduler.js';
import { JobActionRefusedError, JobScheduler } from './api/job-scheduler.js';
import * as actions from './job-actions.js';
import type { JobCatalog } from './job-catalog.js';
import { type JobDefinition, textUpTo } from './job-definition.js';
import type { JobOrigins } from './job-origins.js';
import { BEFORE_ALL, fromCursor, matches, type Position, summaryOf, toCursor } from './job-search.js';
import type { JobStore, NewJob, StoredJob } from './job-store.js';
import { stamp } from './journal.js';
import { logAction } from './logger.js';
import type { Schedule } from './recurring/schedule.js';
import { encode, encodeArguments } from './storable.js';

const FIRST_POLL_MS = 5;
const SLOWEST_POLL_MS = 250;
/** Fewer than the store has connections, so that enqueues do not wait behind them. */
const REQUEUED_AT_ONCE = 4;
const REQUEUE_PAGE = 5000;
const DEFAULT_PAGE = 50;
/** A tick's id is its schedule's and a time, so a stored id may be longer than one that the app chose. */
const LONGEST_STORED_ID = 1024;
const LONGEST_SEARCH = 1024;

const shortText = textUpTo(256);

const jobId: Rule<string> = {
  expected: `a whole number, or ${shortText.expected}`,
  read: (value) => (Number.isSafeInteger(value) ? String(value) : shortText.read(value)),
};

const date: Rule<number> = {
  expected: 'a valid Date',
  read: (value) => (types.isDate(value) && value.getTime() >= 0 ? value.getTime() : undefined),
};

const runNumber: Rule<number> = {
  expected: "the job's run, a whole number",
  read: (value) => (Number.isSafeInteger(value) ? (value as number) : undefined),
};

const search: Rule<string> = {
  expected: `text of up to ${LONGEST_SEARCH} characters, with no NUL`,
  read: (value) =>
    typeof value === 'string' && value.length <= LONGEST_SEARCH && !value.includes('\0') ? value : undefined,
};

const state = oneOf('waiting', 'delayed', 'running', 'succeeded', 'failed');
const cursor = { expected: 'the cursor of the page before', read: fromCursor };

const ENQUEUE = { id: jobId, delay: duration, at: date, replace: flag, by: shortText };
const ACTION = { run: runNumber, by: shortText };
const FILTER = { state, type: search, lane: search, text: search, uncertain: flag, error: search };
const LIST = { ...FILTER, limit: wholeNumber(1, 1000), cursor };

/** The scheduler on any store: it checks what it is asked, and has the store do it. */
export abstract class BaseScheduler extends JobScheduler {
  /** @internal */
  abstract readonly catalog: JobCatalog;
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
    return job && actions.statusOf(job);
  }

  async list(options: ListOptions = {}): Promise<JobPage> {
    const { cursor: before, limit = DEFAULT_PAGE, ...filter } = readOptions('JobScheduler.list', LIST, options);
    // One more tells whether there is a next page, and one may be the job whose id is the text.
    const query = { ...filter, before, limit: limit + 2 };

    // That job comes first, and does not wait for a search through many others.
    const named = filter.text && !before ? await this.store.read(filter.text) : undefined;
    const first = named && matches(named, query) ? [named] : [];
    const found = await this.store.list({ ...query, atOnce: first.length > 0 });
    const jobs = [...first, ...found.filter(({ id }) => id !== filter.text)];

    const page = jobs.slice(0, limit);
    const hasMore = jobs.length > limit || found.length < first.length;
    const last = page.length > first.length ? page.at(-1)! : BEFORE_ALL;
    return { jobs: page.map(summaryOf), cursor: hasMore ? toCursor(last) : undefined };
  }

  requeue(id: string | number, options: ActionOptions = {}): Promise<boolean> {
    return this.act('requeue', id, actions.requeue, options);
  }

  async requeueFailed(options: JobFilter & Actor = {}, actor: Actor = {}): Promise<number> {
    const read = (given: object): typeof options =>
      readOptions('JobScheduler.requeueFailed', { ...FILTER, by: shortText }, given);
    const { by, state = 'failed', ...filter } = read({ ...read(options), ...actor });
    if (state !== 'failed') return 0;

    const requeue = actions.takenBy(actions.requeueIfCertain, { by });
    let count = 0;
    const requeueEach = async (jobs: Iterable<Position>): Promise<void> => {
      for (const { id } of jobs) if (await actions.changeJob(this.store, id, requeue).catch(leaveIfRefused)) count++;
    };

    // Each page is older than the one before, so a job that fails again at once is not met twice.
    let before: Position | undefined;
    try {
      do {
        const page = await this.store.list({ ...filter, state, before, limit: REQUEUE_PAGE });
        before = page[REQUEUE_PAGE - 1];
        const shared = page.reverse().values();
        await Promise.all(Array.from({ length: REQUEUED_AT_ONCE }, () => requeueEach(shared)));
      } while (before);
    } finally {
      if (count > 0) logAction(`requeue of ${count} failed job(s)`, by);
    }
    return count;
  }

  async resolve(id: string | number, options: ResolveOptions): Promise<boolean> {
    const owner = 'JobScheduler.resolve';
    if (typeof options !== 'object' || options === null) throw new TypeError(`${owner} takes { step, result }.`);
    // A step that is undefined by mistake must not end the whole job.
    if ('step' in options && options.step === undefined) throw new TypeError(`${owner}: step is undefined.`);

    const { result, ...others } = options;
    const { json, problem } = encode(result);
    if (problem) throw new TypeError(`${owner}: the result ${problem}.`);
    const { step, ...action } = readOptions(owner, { step: text, ...ACTION }, others);
    if (step === undefined) return this.act('resolve', id, (job) => actions.resolveJob(job, json), action);
    return this.act('resolve', id, (job) => actions.resolveStep(job, step, json), action);
  }

  cancel(id: string | number, options: ActionOptions = {}): Promise<boolean> {
    return this.act('cancel', id, actions.cancel, options);
  }

  abort(id: string | number, options: Actor = {}): Promise<boolean> {
    return this.act('abort', id, actions.abort, options);
  }

  /** @internal Ends a job's delay. */
  runNow(id: string | number, options: Actor = {}): Promise<boolean> {
    return this.act('run-now', id, actions.runNow, options);
  }

  /** @internal */
  async readJob(id: string | number): Promise<StoredJob | undefined> {
    return mayBeStored(id) ? this.store.read(String(id)) : undefined;
  }

  /** @internal */
  async act(name: string, id: string | number, action: actions.Action, options: ActionOptions): Promise<boolean> {
    const actor = readOptions(`JobScheduler.${name}`, ACTION, options);
    const isDone = mayBeStored(id) && (await actions.changeJob(this.store, String(id), actions.takenBy(action, actor)));
    if (isDone) logAction(`${name} of job ${JSON.stringify(String(id))}`, actor.by);
    return isDone;
  }

  /** @internal A tick has no enqueuer. During a deploy its job may exist already with another type, and then stands. */
  async enqueueTick(schedule: Schedule, tick: number): Promise<JobHandle> {
    const job = newJob(schedule.job, [new Date(tick).toISOString()], schedule.jobIdOf(tick), 0);
    await this.store.addIfAbsent(job);
    return this.handleOf(job);
  }

  private enqueue(definition: JobDefinition, args: unknown[], options: EnqueueOptions): Promise<JobHandle> {
    const { label } = definition;
    const { transaction, ...others } = options;
    // Not by a rule, whose message would print the transaction: a driver's objects hold passwords.
    if (transaction !== undefined && typeof transaction?.query !== 'function') {
      throw new TypeError(`${label}: transaction must be an object with query(sql, params).`);
    }
    const { id, delay, at, replace, by } = readOptions(label, ENQUEUE, others);
    if (replace && id === undefined) throw new TypeError(`${label}: replace needs an id.`);
    if (delay !== undefined && at !== undefined) throw new TypeError(`${label}: give delay or at, not both.`);

    const waitMs = at === undefined ? (delay ?? 0) : Math.max(at - Date.now(), 0);
    const job = newJob(definition, args, id, Math.ceil(waitMs));
    return this.origins.capture(job, async (origin) => {
      const whole = { ...job, ...origin };
      const storing = replace ? this.replace(whole, transaction, by) : this.store.addIfAbsent(whole, transaction);
      const storedType = (await storing) ?? job.type;
      if (storedType === job.type) return this.handleOf(job);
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

      actions.requireReplaceable(old, job);
      if (await this.store.replaceIfUnchanged(old, job, { ...stamp(0), outcome: 'replaced', by }, transaction)) {
        logAction(`replace of job ${JSON.stringify(job.id)}`, by);
        return undefined;
      }
    }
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
      if (!job || job.state === 'succeeded' || job.state === 'failed' || timeLeftMs <= 0) return job;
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

function mayBeStored(id: string | number): boolean {
  return String(id).length <= LONGEST_STORED_ID;
}

function leaveIfRefused(error: unknown): false {
  if (error instanceof JobActionRefusedError) return false;
  throw error;
}
