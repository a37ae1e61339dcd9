import { EventEmitter } from 'node:events';
import { STORE_TIMEOUT_MS } from '../../../stores/timeouts.js';
import { sqlBackendFactory, STATEMENTS_TO_PREPARE } from '../../bullmq/internals/sql-backend.js';
import { jobStatementsToPrepare, SqlJobs } from '../../bullmq/internals/sql-jobs.js';
import { SqlMetadata } from '../../bullmq/internals/sql-metadata.js';
import { SqlSearch } from '../../bullmq/internals/sql-search.js';
import { probeTables } from '../../bullmq/internals/sql-tables.js';
import type { DriverOptions, StoreDriver } from '../store-driver.js';
import { JobListener } from './job-listener.js';
import { JobsSchema } from './schema.js';
import { SessionPool } from '../../../stores/postgres/session-pool.js';

/** Counting takes longer with every job. */
const COUNT_TIMEOUT_MS = 3 * STORE_TIMEOUT_MS;

export function postgresDriver(options: DriverOptions): StoreDriver {
  const { schema } = options;
  const prepared = new Map([...STATEMENTS_TO_PREPARE, ...jobStatementsToPrepare(schema)]);
  const pool = new SessionPool({ ...options, prepared });
  const patientPool = { query: (sql: string, params: unknown[]) => pool.query(sql, params, COUNT_TIMEOUT_MS) };

  let listener: JobListener | undefined;

  function connectListener(queueName: string): Promise<object> {
    if (!listener || listener.hasEnded) listener = new JobListener(pool, schema);
    return listener.connect(queueName);
  }

  /** As much of a pg pool as BullMQ uses. */
  function connectionFor(queueName: string): object {
    return Object.assign(new EventEmitter(), {
      query: (sql: string, params?: unknown[]) => pool.query(sql, params),
      connect: () => connectListener(queueName),
      end: async () => {},
    });
  }

  return {
    schema,
    createBackend: sqlBackendFactory(schema),
    metadata: new SqlMetadata(pool, schema, options.queueName),
    jobs: new SqlJobs(pool, schema, options.queueName),
    connect: () => new JobsSchema(pool, schema).prepare(options),
    connectionFor,
    probe: () => probeTables(pool, options.queueName),
    search: new SqlSearch(patientPool, schema),
    close: async () => pool.close(),
  };
}
