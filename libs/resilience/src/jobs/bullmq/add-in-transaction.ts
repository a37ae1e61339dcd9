import { causes, propertyOf } from '../../core/failure/causes.js';
import type { JobTransaction } from '../api/job-scheduler.js';
import type { NewJob } from '../base.scheduler.js';
import { addJobSql, jobTypeSql } from './internals/sql-tables.js';
import type { StoreConnection } from './store-connection.js';
import { toStored } from './stored-format.js';

const NO_SUCH_SCHEMA = '3F000';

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

  const [payload, options] = toStored(job);
  const key = [store.queueName, options.jobId];
  const contents = [job.name, JSON.stringify(payload), JSON.stringify(options)];
  try {
    await transaction.query(addJobSql(schema), [...key, ...contents, job.delay, Date.now(), options.attempts]);
  } catch (error) {
    const isElsewhere = causes(error).some((link) => propertyOf(link, 'code') === NO_SUCH_SCHEMA);
    if (isElsewhere) throw refusal(job, 'the transaction is not on the database of resilience.jobs.url', error);
    throw error;
  }
  if (!job.mayExist) return job.type;

  const { rows } = await transaction.query(jobTypeSql(schema), key);
  if (!rows) throw new TypeError(`${job.type}: transaction.query must resolve to { rows }.`);
  return propertyOf(rows[0], 'type') as string | undefined;
}

function refusal(job: NewJob, why: string, cause?: unknown): Error {
  return new Error(`${job.type} was not enqueued: ${why}.`, { cause });
}
