import { causes, propertyOf } from '../../core/failure/causes.js';
import { storeKindOf } from '../../stores/store-url.js';
import type { JobTransaction } from '../api/job-scheduler.js';
import { WouldDeadlockError } from '../embedded/pglite.store.js';
import { BEFORE_ALL, type JobQuery, type ListedJob, plainPartOf, SearchResult } from '../job-search.js';
import type { Claimant, JobChange, JobStore, NewJob, StoredJob } from '../job-store.js';
import type { JobsSettings } from '../jobs-settings.js';
import type { JournalEntry } from '../journal.js';
import type { JobRows } from '../stores/store-driver.js';
import { Batcher } from './batcher.js';
import { sqlJobs } from './internals/sql-jobs.js';
import { LaneWorkers } from './lane-workers.js';
import type { StoreConnection } from './store-connection.js';
import {
  appId,
  type JobKey,
  type JobRow,
  laneOf,
  type NewRow,
  STATES,
  storedId,
  toJournal,
  toRow,
  UNCERTAIN_MARK,
  unknownFormatOf,
} from './stored-format.js';

const MOST_ENQUEUED_AT_ONCE = 500;
/** PostgreSQL's classes of errors that one job can cause: bad data, a constraint, a deadlock, a limit, a lock. */
const OF_ONE_JOB = /^(22|23|40|54|55)...$/;
/** No such schema, and no such table. */
const NOT_OUR_DATABASE = new Set<unknown>(['3F000', '42P01']);

/** The store on PostgreSQL, Redis or the embedded database. */
export class BullmqStore implements JobStore {
  /** Only those that begin at once, as by `Promise.all`: all wait with one whose id an open transaction holds. */
  private readonly enqueues = new Batcher(
    MOST_ENQUEUED_AT_ONCE,
    () => Promise.resolve(),
    (rows: NewRow[]) => this.insert(rows),
  );
  private workers: LaneWorkers | undefined;

  constructor(
    private readonly connection: StoreConnection,
    private readonly settings: JobsSettings,
  ) {}

  async addIfAbsent(job: NewJob, transaction?: JobTransaction): Promise<string | undefined> {
    const row = toRow(job);
    // The embedded store must see from where each statement comes, to refuse one that would deadlock.
    for (let mayBatch = this.settings.url !== 'embedded'; ; mayBatch = false) {
      let added: Set<string>;
      if (transaction) added = new Set(await this.use(job.id, transaction, (jobs) => jobs.insertIfAbsent([row])));
      else added = await (mayBatch ? this.enqueues.add(row, row.data.length) : this.insert([row]));
      // Of two in a batch with one id, the first was added.
      if (added.delete(row.id)) return undefined;

      // There is none if it has been removed since, or if another job failed the batch.
      const other = await this.read(job.id, transaction);
      if (other) return other.type;
    }
  }

  async read(id: string, transaction?: JobTransaction): Promise<StoredJob | undefined> {
    const row = await this.use(id, transaction, (jobs) => jobs.read(storedId(id)));
    if (!row) return undefined;

    const { dueAt, revision, endedAt, stack, result } = row;
    const job = { ...listed(row), dueAt, revision };
    const unknownFormat = unknownFormatOf(row.data);
    if (unknownFormat !== undefined) return { ...job, unknownFormat, journal: [] };
    return { ...job, endedAt, stack, result, journal: toJournal(row.log) };
  }

  async changeIfUnchanged(job: StoredJob, change: JobChange): Promise<boolean> {
    if (job.state === 'running' && change.to) throw new TypeError('Only its worker ends the run of a job.');
    return this.connection.use(async ({ jobs, metadata }) => {
      const isChanged = await jobs.changeIf(this.keyOf(job), 'revision', job.revision, change);
      const isAborted = isChanged && change.append?.some(({ outcome }) => outcome === 'aborted');
      if (isAborted) await metadata.set('aborts', storedId(job.id), String(Date.now()));
      return isChanged;
    });
  }

  replaceIfUnchanged(old: StoredJob, job: NewJob, entry: JournalEntry, transaction?: JobTransaction): Promise<boolean> {
    return this.use(job.id, transaction, (jobs) =>
      jobs.replaceIfUnchanged(this.keyOf(old), old.revision, toRow(job), JSON.stringify(entry)),
    );
  }

  async list(query: JobQuery): Promise<ListedJob[]> {
    const { connection } = this;
    const { state, type, lane, text, uncertain, error, before = BEFORE_ALL, limit } = query;
    const lanes = (await connection.lanes()).filter((one) => one === (lane ?? one));
    const onlyState = state ?? (uncertain || error ? 'failed' : undefined);

    const result = new SearchResult(query);
    const scan = connection.driver.search.scan({
      queues: lanes.map((one) => connection.queueOf(one)),
      states: Object.keys(STATES).filter((stored) => !onlyState || STATES[stored] === onlyState),
      type,
      text: plainPartOf(text),
      onlyUncertain: uncertain === true,
      before,
      limit,
      isExact: !text && !error && uncertain === undefined,
      oldestWanted: () => result.oldestWanted,
    });
    // Each slice takes a turn of its own, so other work gets in between.
    for (;;) {
      const slice = await connection.use(() => scan.next());
      if (slice.done) return result.jobs;
      if (query.atOnce && slice.value.hasMore) return [];
      result.add(slice.value.rows.map(listed));
    }
  }

  startClaiming(worker: Claimant, stopping: AbortSignal): void {
    this.workers = new LaneWorkers(this.connection, worker, this.settings, stopping);
  }

  pauseClaiming(): void {
    this.workers?.setPaused(true);
  }

  resumeClaiming(): void {
    this.workers?.setPaused(false);
  }

  /** Running jobs get the grace. Then their leases end, and they go back to the store for another worker. */
  async drain(graceOver: AbortSignal): Promise<void> {
    await this.workers?.drain(graceOver);
  }

  /** Storing a job is the truest test of the store. */
  private async insert(rows: NewRow[]): Promise<Set<string>> {
    const { status } = this.connection;
    try {
      const added = await this.connection.use(({ jobs }) => jobs.insertIfAbsent(rows));
      status.enqueueSucceeded();
      return new Set(added);
    } catch (error) {
      const { cause } = error as Error;
      if (rows.length > 1 && OF_ONE_JOB.test(String(propertyOf(cause, 'code')))) return new Set();
      if (!(cause instanceof WouldDeadlockError)) status.enqueueFailed(error as Error);
      throw error;
    }
  }

  private keyOf({ lane, id }: StoredJob): JobKey {
    return { queue: this.connection.queueOf(lane), id: storedId(id) };
  }

  /** The transaction's errors reach the app as they are, since it may want to retry a deadlock. */
  private async use<T>(
    id: string,
    transaction: JobTransaction | undefined,
    work: (jobs: JobRows) => Promise<T>,
  ): Promise<T> {
    const { connection } = this;
    if (!transaction) return connection.use(({ jobs }) => work(jobs));

    const isRedis = storeKindOf(connection.options.url) === 'redis';
    if (isRedis) throw refusal(id, 'a job on Redis cannot join a transaction. Enqueue it after the commit');
    await connection.ready();

    async function query(sql: string, params: unknown[]): Promise<object[]> {
      const result = await transaction!.query(sql, params);
      if (!result?.rows) throw new TypeError('transaction.query must resolve to { rows }.');
      return result.rows as object[];
    }

    try {
      return await work(sqlJobs(query, connection.options));
    } catch (error) {
      const isElsewhere = causes(error).some((link) => NOT_OUR_DATABASE.has(propertyOf(link, 'code')));
      if (isElsewhere) throw refusal(id, 'the transaction is not on the database of resilience.jobs.url', error);
      throw error;
    }
  }
}

function listed({ queue, id, name, data, state, attempts, enqueuedAt, order, failedReason }: JobRow): ListedJob {
  const args = unknownFormatOf(data) === undefined ? data.args : '[]';
  // A job that waits for its retry has a reason too.
  const error = state === 'failed' ? (failedReason ?? '') : undefined;
  const job = { id: appId(id), type: data.type, name, lane: laneOf(queue), args, state: STATES[state]!, attempts };
  return { ...job, enqueuedAt, order, error, uncertain: error?.startsWith(UNCERTAIN_MARK) ?? false };
}

function refusal(id: string, why: string, cause?: unknown): Error {
  return new Error(`The job ${JSON.stringify(id)} was not enqueued: ${why}.`, { cause });
}
