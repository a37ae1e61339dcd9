import { DEFAULT_SCHEMA } from 'bullmq';
import { causes, read } from '../../core/failure/causes.js';
import type { JobState, JobStatus, JobTransaction } from '../../nest/job-tokens.js';
import { isCancellable, type JobStore, type NewJob } from '../job-store.js';
import type { StoreConnection } from './store-connection.js';
import {
  isReadable,
  optionsOf,
  payloadOf,
  readHistory,
  storedId,
  type StoredJob,
  type StoredQueue,
} from './stored-format.js';

/** BullMQ's states, by our names for them. */
export const STATES = {
  waiting: 'waiting',
  delayed: 'delayed',
  active: 'running',
  completed: 'succeeded',
  failed: 'failed',
} as const satisfies Record<string, JobState>;

const REQUEUE_PAGE = 100;

// The function that BullMQ's own `add` calls. Named in full, it leaves the app's `search_path` alone.
// Parameters appear once each and in order, so that a query builder can turn them into its own.
const ADD_JOB = `SELECT ${DEFAULT_SCHEMA}.add_job($1, $2, $3, $4::text::jsonb, $5::text::jsonb, 0, $6, $7, $8, NULL, NULL, NULL, NULL, NULL, false)`;
const READ_TYPE = `SELECT data->>'type' AS type FROM ${DEFAULT_SCHEMA}.job WHERE queue = $1 AND id = $2`;
const NO_SUCH_SCHEMA = '3F000';

export class BullmqStore implements JobStore {
  constructor(private readonly connection: StoreConnection) {}

  add(job: NewJob, transaction: JobTransaction | undefined): Promise<string | undefined> {
    if (transaction) return this.addWithin(transaction, job);
    return this.connection.use(async (queue) => {
      await queue.add(job.name, payloadOf(job), optionsOf(job));
      return job.mayExist ? (await queue.getJob(storedId(job.id)))?.data.type : job.type;
    });
  }

  get(id: string): Promise<JobStatus | undefined> {
    return this.connection.use(async (queue) => {
      // The state first: whatever led to it was written before it, and so is there to be read.
      const state = await stateOf(queue, storedId(id));
      const job = state && (await queue.getJob(storedId(id)));
      if (!state || !job) return undefined;
      const status = { id, type: job.data.type, name: job.name, state, attempts: job.attemptsMade };
      if (!isReadable(job.data)) return { ...status, args: [], history: [] };
      return {
        ...status,
        args: JSON.parse(job.data.args),
        history: await readHistory(queue, job.id!),
        ...(job.returnvalue ? { result: JSON.parse(job.returnvalue) } : {}),
      };
    });
  }

  requeue(id: string): Promise<boolean> {
    return this.connection.use(async (queue) => {
      const job = await queue.getJob(storedId(id));
      return job ? requeue(job) : false;
    });
  }

  async requeueFailed(): Promise<number> {
    // Oldest first, and only as many as had failed by now, or jobs that fail again would keep it going.
    let left = await this.connection.use((queue) => queue.getFailedCount());
    let requeued = 0;
    while (left > 0) {
      const last = Math.min(left, REQUEUE_PAGE) - 1;
      const page = await this.connection.use((queue) => queue.getJobs(['failed'], 0, last, true));
      const done = await Promise.all(page.map((job) => this.connection.use(() => requeue(job))));
      requeued += done.filter(Boolean).length;
      left -= REQUEUE_PAGE;
    }
    return requeued;
  }

  cancel(id: string): Promise<boolean> {
    return this.connection.use(async (queue) => {
      const state = await stateOf(queue, storedId(id));
      return isCancellable(state) && (await queue.remove(storedId(id))) === 1;
    });
  }

  /** The transaction's errors reach the app as they are, since it may want to retry a deadlock. */
  private async addWithin(transaction: JobTransaction, job: NewJob): Promise<string | undefined> {
    if (!this.connection.backend.takesTransactions) {
      throw new Error(
        `${job.type} was not enqueued: a job on Redis cannot join a transaction. ` +
          'Enqueue it after the commit, or keep the jobs in PostgreSQL.',
      );
    }
    await this.connection.ready();
    const options = optionsOf(job);
    const key = [this.connection.queueName, options.jobId];
    const json = [payloadOf(job), options].map((part) => JSON.stringify(part));
    try {
      await transaction.query(ADD_JOB, [...key, job.name, ...json, job.delayMs, Date.now(), options.attempts]);
    } catch (cause) {
      if (!causes(cause).some((link) => read(link, 'code') === NO_SUCH_SCHEMA)) throw cause;
      throw new Error(`${job.type} was not enqueued: the transaction is not on the database of resilience.jobs.url.`, {
        cause,
      });
    }
    if (!job.mayExist) return job.type;
    const { rows } = await transaction.query(READ_TYPE, key);
    if (!Array.isArray(rows)) throw new TypeError(`${job.type}: transaction.query must resolve to { rows }.`);
    return (rows[0] as { type: string } | undefined)?.type;
  }
}

/** False when the job is not failed, or no longer there: BullMQ gives those errors a negative code. */
export async function requeue(job: StoredJob): Promise<boolean> {
  try {
    await job.retry('failed', { resetAttemptsMade: true, resetAttemptsStarted: true });
    return true;
  } catch (error) {
    if (Number(read(error, 'code')) < 0) return false;
    throw error;
  }
}

async function stateOf(queue: StoredQueue, id: string): Promise<JobState | undefined> {
  const state = await queue.getJobState(id);
  return state === 'unknown' ? undefined : (STATES[state as keyof typeof STATES] ?? 'waiting');
}
