import { causes, propertyOf } from '../../core/failure/causes.js';
import type { JobTransaction } from '../api/job-scheduler.js';
import { type JobQuery, type ListedJob, plainPartOf, SearchResult } from '../job-search.js';
import type { Claimant, JobChange, JobStore, NewJob, StoredJob } from '../job-store.js';
import type { JobsSettings } from '../jobs-settings.js';
import type { JournalEntry } from '../journal.js';
import type { FoundRow } from '../stores/store-driver.js';
import { EnqueueBatcher } from './enqueue-batcher.js';
import { SqlJobs } from './internals/sql-jobs.js';
import { SqlMetadata } from './internals/sql-metadata.js';
import { LaneDirectory, queueNameOf } from './lane-directory.js';
import { LaneWorkers } from './lane-workers.js';
import type { StoreConnection } from './store-connection.js';
import { appId, type JobKey, type JobRows, STATES, storedId, toJournal, toLogRows, toRow } from './stored-format.js';
import { UNCERTAIN_MARK, unknownFormatOf } from './stored-format.js';

/** No such schema, and no such table. */
const NOT_OUR_DATABASE = new Set<unknown>(['3F000', '42P01']);

interface Access {
  readonly lanes: LaneDirectory;
  readonly jobs: JobRows;
}

/** The store on PostgreSQL, Redis or the embedded database. Each lane is a BullMQ queue. */
export class BullmqStore implements JobStore {
  private readonly batcher: EnqueueBatcher | undefined;
  private workers: LaneWorkers | undefined;

  constructor(
    private readonly connection: StoreConnection,
    private readonly settings: JobsSettings,
  ) {
    // The embedded store must see from where each statement comes, to refuse one that would deadlock.
    if (settings.url !== 'embedded') this.batcher = new EnqueueBatcher(connection);
  }

  async addIfAbsent(job: NewJob, transaction?: JobTransaction): Promise<string | undefined> {
    if (transaction) return this.use(job.id, transaction, ({ lanes }) => lanes.add(job));
    if (await this.batcher?.add(job)) return undefined;
    return this.connection.useToEnqueue(() => this.connection.lanes.add(job));
  }

  read(id: string, transaction?: JobTransaction): Promise<StoredJob | undefined> {
    return this.use(id, transaction, async ({ lanes, jobs }) => {
      const lane = await lanes.laneOf(id);
      const row = await jobs.read(this.keyOf({ lane, id }));
      if (!row) return undefined;

      const { name, data, state, attempts, addedAt, dueAt, endedAt, stack, result, log, revision } = row;
      const job = { id, type: data.type, name, lane, state: STATES[state]!, attempts, enqueuedAt: addedAt, dueAt };
      const unknownFormat = unknownFormatOf(data);
      if (unknownFormat !== undefined) return { ...job, revision, unknownFormat, args: '[]', journal: [] };
      return { ...job, revision, args: data.args, endedAt, stack, result, journal: toJournal(log) };
    });
  }

  async changeIfUnchanged(job: StoredJob, change: JobChange): Promise<boolean> {
    if (job.state === 'running' && change.to) throw new TypeError('Only its worker ends the run of a job.');
    const { jobs, metadata } = this.connection.driver;
    return this.connection.use(async () => {
      const isChanged = await jobs.changeIfUnchanged(this.keyOf(job), job.revision, toLogRows(change.append), change);
      const isAborted = isChanged && change.append?.some(({ outcome }) => outcome === 'aborted');
      if (isAborted) await metadata.set('aborts', storedId(job.id), String(Date.now()));
      return isChanged;
    });
  }

  replaceIfUnchanged(old: StoredJob, job: NewJob, entry: JournalEntry, transaction?: JobTransaction): Promise<boolean> {
    return this.use(job.id, transaction, ({ jobs }) =>
      jobs.replaceIfUnchanged(this.keyOf(old), old.revision, toRow(job), JSON.stringify(entry)),
    );
  }

  async list(query: JobQuery): Promise<ListedJob[]> {
    const { connection } = this;
    const { state, type, lane, text, uncertain, error, before, limit } = query;
    const allLanes = await connection.use(() => connection.lanes.all());
    const lanes = allLanes.filter((one) => one === (lane ?? one));
    const queues = lanes.map((one) => queueNameOf(connection.queueName, one));
    const onlyState = state ?? (uncertain || error ? 'failed' : undefined);

    const result = new SearchResult(query);
    const scan = connection.driver.search.scan({
      queues,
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
      result.add(slice.value.map((row) => listed(row, lanes[queues.indexOf(row.queue)]!)));
    }
  }

  startClaiming(worker: Claimant, stopping: AbortSignal): void {
    this.workers = new LaneWorkers(this.connection, worker, this.settings, stopping);
    this.workers.start();
  }

  pauseClaiming(): void {
    this.workers?.pause();
  }

  resumeClaiming(): void {
    this.workers?.resume();
  }

  /** Running jobs get the grace. Then their leases end, and they go back to the store for another worker. */
  async drain(graceOver: AbortSignal): Promise<void> {
    await this.workers?.drain(graceOver);
  }

  private keyOf({ lane, id }: Pick<StoredJob, 'lane' | 'id'>): JobKey {
    return { queue: queueNameOf(this.connection.queueName, lane), id: storedId(id) };
  }

  /** The transaction's errors reach the app as they are, since it may want to retry a deadlock. */
  private async use<T>(
    id: string,
    transaction: JobTransaction | undefined,
    work: (access: Access) => Promise<T>,
  ): Promise<T> {
    const { queueName, driver, lanes } = this.connection;
    if (!transaction) return this.connection.use(() => work({ lanes, jobs: driver.jobs }));

    const { schema } = driver;
    if (!schema) throw refusal(id, 'a job on Redis cannot join a transaction. Enqueue it after the commit');
    await this.connection.ready();

    async function query(sql: string, params: unknown[]): Promise<{ rows: unknown[] }> {
      const result = await transaction!.query(sql, params);
      if (!result?.rows) throw new TypeError('transaction.query must resolve to { rows }.');
      return result;
    }

    const metadata = new SqlMetadata({ query }, schema, queueName);
    const jobs = new SqlJobs({ query }, schema, queueName);
    try {
      return await work({ lanes: new LaneDirectory({ metadata, jobs }, queueName), jobs });
    } catch (error) {
      const isElsewhere = causes(error).some((link) => NOT_OUR_DATABASE.has(propertyOf(link, 'code')));
      if (isElsewhere) throw refusal(id, 'the transaction is not on the database of resilience.jobs.url', error);
      throw error;
    }
  }
}

function listed({ id, name, data, state, attempts, addedAt, order, failedReason }: FoundRow, lane: string): ListedJob {
  const args = unknownFormatOf(data) === undefined ? data.args : '[]';
  // A job that waits for its retry has a reason too.
  const error = state === 'failed' ? (failedReason ?? '') : undefined;
  const job = { id: appId(id), type: data.type, name, lane, args, state: STATES[state]!, attempts };
  return { ...job, enqueuedAt: addedAt, order, error, uncertain: error?.startsWith(UNCERTAIN_MARK) ?? false };
}

function refusal(id: string, why: string, cause?: unknown): Error {
  return new Error(`The job ${JSON.stringify(id)} was not enqueued: ${why}.`, { cause });
}
