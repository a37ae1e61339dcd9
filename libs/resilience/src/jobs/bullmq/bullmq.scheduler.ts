import { DEFAULT_SCHEMA } from 'bullmq';
import { causes, propertyOf } from '../../core/failure/causes.js';
import type { JobTransaction } from '../api/job-scheduler.js';
import type { JobStatus } from '../api/job-status.js';
import { BaseScheduler, CANCELLABLE, type NewJob } from '../base.scheduler.js';
import type { JobCatalog } from '../job-catalog.js';
import { attemptsIn } from '../run/history.js';
import { requeueFailed } from './requeue-failed.js';
import type { StoreConnection } from './store-connection.js';
import { FORMAT_VERSION, readHistory, requeue, STATES, storedId, toStored } from './stored-format.js';

// The function that BullMQ's own `add` calls. Named in full, it leaves the app's `search_path` alone.
// Parameters appear once each and in order, so that a query builder can turn them into its own.
const ADD_JOB = `SELECT ${DEFAULT_SCHEMA}.add_job(
  $1, $2, $3, $4::text::jsonb, $5::text::jsonb, 0, $6, $7, $8, NULL, NULL, NULL, NULL, NULL, false)`;
const READ_TYPE = `SELECT data->>'type' AS type FROM ${DEFAULT_SCHEMA}.job WHERE queue = $1 AND id = $2`;
const NO_SUCH_SCHEMA = '3F000';

/** The scheduler on a BullMQ queue. */
export class BullmqScheduler extends BaseScheduler {
  constructor(
    protected readonly catalog: JobCatalog,
    protected readonly store: StoreConnection,
  ) {
    super();
  }

  get(id: string | number): Promise<JobStatus | undefined> {
    return this.store.use(async (queue) => {
      // The state first: whatever led to it was written before it, and so is there to be read.
      const state = STATES[await queue.getJobState(storedId(id))];
      const job = await queue.getJob(storedId(id));
      if (!state || !job) return undefined;
      const status = { id: String(id), type: job.data.type, name: job.name, state, attempts: job.attemptsMade };
      if (job.data.version !== FORMAT_VERSION) return { ...status, args: [], history: [] };
      const result = job.returnvalue ? { result: JSON.parse(job.returnvalue) } : {};
      const history = attemptsIn(await readHistory(queue, job.id!));
      return { ...status, args: JSON.parse(job.data.args), history, ...result };
    });
  }

  requeue(id: string | number): Promise<boolean> {
    return this.store.use((queue) => queue.getJob(storedId(id)).then((job) => (job ? requeue(job) : false)));
  }

  async requeueFailed(): Promise<number> {
    const { requeued } = await requeueFailed(this.store);
    return requeued;
  }

  cancel(id: string | number): Promise<boolean> {
    return this.store.use(async (queue) => {
      const state = STATES[await queue.getJobState(storedId(id))];
      return CANCELLABLE.includes(state) && (await queue.remove(storedId(id))) === 1;
    });
  }

  protected add(job: NewJob, transaction?: JobTransaction): Promise<string | undefined> {
    if (transaction) return this.addWithin(transaction, job);
    return this.store.use(async (queue) => {
      await queue.add(job.name, ...toStored(job));
      return job.mayExist ? (await queue.getJob(storedId(job.id)))?.data.type : job.type;
    });
  }

  /** The transaction's errors reach the app as they are, since it may want to retry a deadlock. */
  private async addWithin(transaction: JobTransaction, job: NewJob): Promise<string | undefined> {
    const refusal = (why: string, cause?: unknown): Error =>
      new Error(`${job.type} was not enqueued: ${why}.`, { cause });
    if (!this.store.backend.factory)
      throw refusal('a job on Redis cannot join a transaction. Enqueue it after the commit');
    await this.store.ready();
    const [payload, options] = toStored(job);
    const key = [this.store.queueName, options.jobId];
    const json = [JSON.stringify(payload), JSON.stringify(options)];
    try {
      await transaction.query(ADD_JOB, [...key, job.name, ...json, job.delay, Date.now(), options.attempts]);
    } catch (error) {
      const elsewhere = causes(error).some((link) => propertyOf(link, 'code') === NO_SUCH_SCHEMA);
      throw elsewhere ? refusal('the transaction is not on the database of resilience.jobs.url', error) : error;
    }
    if (!job.mayExist) return job.type;
    const { rows } = await transaction.query(READ_TYPE, key);
    if (!rows) throw new TypeError(`${job.type}: transaction.query must resolve to { rows }.`);
    return propertyOf(rows[0], 'type') as string | undefined;
  }
}
