import { EventEmitter } from 'node:events';
import { sqlBackendFactory } from '../bullmq/internals/sql-backend.js';
import { SqlJobs } from '../bullmq/internals/sql-jobs.js';
import { SqlMetadata } from '../bullmq/internals/sql-metadata.js';
import { addSearchIndexSql, SqlSearch } from '../bullmq/internals/sql-search.js';
import { probeTables } from '../bullmq/internals/sql-tables.js';
import type { DriverOptions, StoreDriver } from '../stores/store-driver.js';
import type { PgliteStore } from './pglite.store.js';

export async function embeddedDriver(store: PgliteStore, { schema, queueName }: DriverOptions): Promise<StoreDriver> {
  await store.open();
  const query = (sql: string, params?: unknown[]): Promise<{ rows: unknown[] }> => store.queryJobs(sql, params);

  /** Hears of new jobs until the database crashes. On the `error` BullMQ asks for another, and listens again. */
  async function connectListener(): Promise<object> {
    const listener = new EventEmitter();
    const notify = (message: unknown): boolean => listener.emit('notification', message);
    const fail = (error: Error): boolean => listener.listenerCount('error') > 0 && listener.emit('error', error);
    store.events.on('notification', notify).on('crash', fail);
    const release = (): unknown => store.events.off('notification', notify).off('crash', fail);
    return Object.assign(listener, { query, release });
  }

  /** A full disk may still have room for the probe's one small row. */
  async function probe(): Promise<number> {
    await store.folder.requireRoomForJobs();
    return probeTables({ query }, queueName);
  }

  return {
    schema,
    createBackend: sqlBackendFactory(schema),
    metadata: new SqlMetadata({ query }, schema, queueName),
    jobs: new SqlJobs({ query }, schema, queueName),
    // No other process is held up, however long it takes.
    async connect() {
      await query(addSearchIndexSql(schema, Number.MAX_SAFE_INTEGER));
    },
    // As much of a pg pool as BullMQ uses.
    connectionFor: () => Object.assign(new EventEmitter(), { query, connect: connectListener, end: async () => {} }),
    probe,
    search: new SqlSearch({ query }, schema),
    // The app's own tables are there too, so the store closes by itself, with the app.
    close: async () => {},
  };
}
