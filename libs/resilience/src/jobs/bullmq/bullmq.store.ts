import { causes, propertyOf } from '../../core/failure/causes.js';
import type { JobTransaction } from '../api/job-scheduler.js';
import type { Claimant, JobChange, JobStore, NewJob, StoredJob } from '../job-store.js';
import type { JobsSettings } from '../jobs-settings.js';
import { SqlJobs } from './internals/sql-jobs.js';
import { SqlNotes } from './internals/sql-notes.js';
import { LaneDirectory, queueNameOf } from './lane-directory.js';
import { LaneWorkers } from './lane-workers.js';
import type { StoreConnection } from './store-connection.js';
import { appId, type JobKey, STATES, storedId, toJournal, toLogRows, unknownFormatOf } from './stored-format.js';

/** No such schema, and no such table. */
const NOT_OUR_DATABASE = new Set<unknown>(['3F000', '42P01']);

/** The store on PostgreSQL, Redis or the embedded database. Each lane is a BullMQ queue. */
export class BullmqStore implements JobStore {
  private workers: LaneWorkers | undefined;

  constructor(
    private readonly connection: StoreConnection,
    private readonly settings: JobsSettings,
  ) {}

  addIfAbsent(job: NewJob, transaction?: JobTransaction): Promise<string | undefined> {
    if (transaction) return this.addInTransaction(job, transaction);
    return this.connection.useToEnqueue(() => this.connection.lanes.add(job));
  }

  read(id: string): Promise<StoredJob | undefined> {
    const { connection } = this;
    return connection.use(async () => {
      const lane = await connection.lanes.laneOf(id);
      const row = await connection.driver.jobs.read(this.keyOf({ lane, id }));
      if (!row) return undefined;

      const { name, data, state, attempts, addedAt, dueAt, result, log, revision } = row;
      const job = { id, type: data.type, name, lane, state: STATES[state]!, attempts, enqueuedAt: addedAt, dueAt };
      const unknownFormat = unknownFormatOf(data);
      if (unknownFormat !== undefined) return { ...job, revision, unknownFormat, args: '[]', journal: [] };
      return { ...job, revision, args: data.args, result, journal: toJournal(log) };
    });
  }

  async changeIfUnchanged(job: StoredJob, change: JobChange): Promise<boolean> {
    if (job.state === 'running' && change.to) throw new TypeError('Only its worker ends the run of a job.');
    const { jobs } = this.connection.driver;
    return this.connection.use(() =>
      jobs.changeIfUnchanged(this.keyOf(job), job.revision, toLogRows(change.append), change),
    );
  }

  async failedIds(): Promise<string[]> {
    const { connection } = this;
    const lanes = await connection.use(() => connection.lanes.all());
    const ofLanes = lanes.map((lane) => connection.use((queue) => queue.getRanges(['failed'], 0, -1, true), lane));
    return (await Promise.all(ofLanes)).flat().map(appId);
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
  private async addInTransaction(job: NewJob, transaction: JobTransaction): Promise<string | undefined> {
    const { queueName, driver } = this.connection;
    const { schema } = driver;
    if (!schema) throw refusal(job, 'a job on Redis cannot join a transaction. Enqueue it after the commit');
    await this.connection.ready();

    async function query(sql: string, params: unknown[]): Promise<{ rows: unknown[] }> {
      const result = await transaction.query(sql, params);
      if (!result?.rows) throw new TypeError(`${job.type}: transaction.query must resolve to { rows }.`);
      return result;
    }

    const notes = new SqlNotes({ query }, schema, queueName);
    const jobs = new SqlJobs({ query }, schema, queueName);
    try {
      return await new LaneDirectory({ notes, jobs }, queueName).add(job);
    } catch (error) {
      const isElsewhere = causes(error).some((link) => NOT_OUR_DATABASE.has(propertyOf(link, 'code')));
      if (isElsewhere) throw refusal(job, 'the transaction is not on the database of resilience.jobs.url', error);
      throw error;
    }
  }
}

function refusal(job: NewJob, why: string, cause?: unknown): Error {
  return new Error(`${job.type} was not enqueued: ${why}.`, { cause });
}
