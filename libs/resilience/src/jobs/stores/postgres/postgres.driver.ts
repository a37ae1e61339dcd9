import { EventEmitter } from 'node:events';
import { PATIENCE_MS } from '../../../stores/patience.js';
import { sqlBackendFactory } from '../../bullmq/internals/sql-backend.js';
import { probeTables, readSqlBacklog } from '../../bullmq/internals/sql-tables.js';
import type { DriverOptions, StoreDriver } from '../store-driver.js';
import { JobListener } from './job-listener.js';
import { JobsSchema } from './schema.js';
import { SessionPool } from './session-pool.js';

/** Counting takes longer with every job. */
const COUNT_PATIENCE_MS = 3 * PATIENCE_MS;

export function postgresDriver(options: DriverOptions): StoreDriver {
  const { schema, queueName } = options;
  const pool = new SessionPool(options);
  const patientPool = { query: (sql: string, params: unknown[]) => pool.query(sql, params, COUNT_PATIENCE_MS) };

  async function connect(): Promise<object> {
    await new JobsSchema(pool, schema).prepare(options);
    // As much of a pg pool as BullMQ uses.
    return Object.assign(new EventEmitter(), {
      query: (sql: string, params?: unknown[]) => pool.query(sql, params),
      connect: async () => new JobListener(pool, await pool.take(), options),
      end: async () => {},
    });
  }

  return {
    schema,
    createBackend: sqlBackendFactory(schema),
    connect,
    probe: () => probeTables(pool, queueName),
    readBacklog: () => readSqlBacklog(patientPool, queueName),
    close: async () => pool.close(),
  };
}
