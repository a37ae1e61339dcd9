import { causes, propertyOf } from '../../core/failure/causes.js';
import type { JobTransaction } from '../api/job-scheduler.js';
import type { NewJob } from '../base.scheduler.js';
import { SqlNotes } from './internals/sql-notes.js';
import { addJobSql, jobTypeSql } from './internals/sql-tables.js';
import { LaneDirectory, queueNameOf } from './lane-directory.js';
import type { StoreConnection } from './store-connection.js';
import { toStored } from './stored-format.js';

/** No such schema, and no such table. */
const NOT_OUR_DATABASE = new Set<unknown>(['3F000', '42P01']);

/**
 * Stores a job through the app's own transaction, and resolves with the type of the job that now has its id.
 * The transaction's errors reach the app as they are, since it may want to retry a deadlock.
 */
export async function addInTransaction(
  store: StoreConnection,
  transaction: JobTransaction,
  job: NewJob,
): Promise<string | undefined> {
  const { schema } = store.driver;
  if (!schema) throw refusal(job, 'a job on Redis cannot join a transaction. Enqueue it after the commit');
  await store.ready();

  const checked = { query: (sql: string, params: unknown[]) => query(transaction, job, sql, params) };
  const lanes = new LaneDirectory(new SqlNotes(checked, schema, store.queueName), store.queueName);
  const [payload, options] = toStored(job);
  const contents = [
    job.name,
    JSON.stringify(payload),
    JSON.stringify(options),
    job.delay,
    Date.now(),
    options.attempts,
  ];

  async function add(lane: string): Promise<string | undefined> {
    const key = [queueNameOf(store.queueName, lane), options.jobId];
    await transaction.query(addJobSql(schema!), [...key, ...contents]);
    if (!job.mayExist) return job.type;

    const { rows } = await checked.query(jobTypeSql(schema!), key);
    return propertyOf(rows[0], 'type') as string | undefined;
  }

  try {
    return await lanes.place(job, add);
  } catch (error) {
    const isElsewhere = causes(error).some((link) => NOT_OUR_DATABASE.has(propertyOf(link, 'code')));
    if (isElsewhere) throw refusal(job, 'the transaction is not on the database of resilience.jobs.url', error);
    throw error;
  }
}

async function query(
  transaction: JobTransaction,
  job: NewJob,
  sql: string,
  params: unknown[],
): Promise<{ rows: unknown[] }> {
  const result = await transaction.query(sql, params);
  if (!result?.rows) throw new TypeError(`${job.type}: transaction.query must resolve to { rows }.`);
  return result;
}

function refusal(job: NewJob, why: string, cause?: unknown): Error {
  return new Error(`${job.type} was not enqueued: ${why}.`, { cause });
}
