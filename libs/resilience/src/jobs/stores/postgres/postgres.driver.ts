import { setTimeout as sleep } from 'node:timers/promises';
import { SessionPool } from '../../../stores/postgres/session-pool.js';
import { STORE_TIMEOUT_MS } from '../../../stores/timeouts.js';
import { JOBS_CHANNEL, sqlJobs } from '../../bullmq/internals/sql-jobs.js';
import { probeTables, type Sql, sqlMetadata } from '../../bullmq/internals/sql-metadata.js';
import { queuesWithDueJobsSql, sqlQueues } from '../../bullmq/internals/sql-queues.js';
import { sqlSearch } from '../../bullmq/internals/sql-search.js';
import type { DriverOptions, StoreDriver } from '../store-driver.js';
import { prepareSchema } from './schema.js';

/** Counting takes longer with every job. */
const SEARCH_TIMEOUT_MS = 3 * STORE_TIMEOUT_MS;
const POLL_MS = { direct: 2000, pooler: 250 };

export function postgresDriver(options: DriverOptions): StoreDriver {
  const { schema, queueName } = options;
  const prepared = new Map<string, string>();
  const pool = new SessionPool({ ...options, prepared });

  /** Planning a statement takes longer than running it. */
  const sql: Sql = async (text, params) => {
    if (!prepared.has(text)) prepared.set(text, `jobs_${prepared.size}`);
    return (await pool.query(text, params)).rows;
  };
  const search: Sql = async (text, params) => (await pool.query(text, params, SEARCH_TIMEOUT_MS)).rows;

  const wakeUps = new Map<string, () => unknown>();
  let listening: Promise<void> | undefined;

  return {
    jobs: sqlJobs(sql, options),
    queues: sqlQueues(sql, options),
    search: sqlSearch(search, schema),
    metadata: sqlMetadata(sql, queueName),
    connect: () => prepareSchema(pool, options),
    probe: () => probeTables(sql, queueName),
    listen(queue, wake, signal) {
      wakeUps.set(queue, wake);
      listening ??= listen(pool, schema, wakeUps, signal).finally(() => (listening = undefined));
      return listening;
    },
    close: () => pool.close(),
  };
}

/**
 * All lanes hear of new jobs on one connection. It polls too, or it could not tell silence from an empty queue.
 * Behind a pooler `LISTEN` may end up on a session that is not ours, so there it only polls.
 */
async function listen(
  pool: SessionPool,
  schema: string,
  wakeUps: Map<string, () => unknown>,
  stopping: AbortSignal,
): Promise<void> {
  const session = await pool.take();
  const broken = new AbortController();
  const signal = AbortSignal.any([stopping, broken.signal]);
  session.client.on('error', (error) => broken.abort(error));
  session.client.on('notification', ({ payload }) => wakeUps.get(payload!)?.());
  try {
    if (session.route === 'direct') await session.send(`LISTEN ${JOBS_CHANNEL}`);
    while (!signal.aborted) {
      const { rows } = await session.send(queuesWithDueJobsSql(schema), [[...wakeUps.keys()], Date.now()]);
      for (const { name } of rows) wakeUps.get(name)!();
      await sleep(POLL_MS[session.route!], undefined, { signal }).catch(() => {});
    }
    broken.signal.throwIfAborted();
  } finally {
    pool.discard(session);
  }
}
