import { once } from 'node:events';
import { sqlJobs } from '../bullmq/internals/sql-jobs.js';
import { probeTables, type Sql, sqlMetadata } from '../bullmq/internals/sql-metadata.js';
import { REQUIRE_FUNCTIONS, sqlQueues } from '../bullmq/internals/sql-queues.js';
import { addSearchIndexSql, sqlSearch } from '../bullmq/internals/sql-search.js';
import type { DriverOptions, StoreDriver } from '../stores/store-driver.js';
import type { PgliteStore } from './pglite.store.js';

/** It has no `close`: the app's own tables are there too, so the store closes by itself, with the app. */
export function embeddedDriver(store: PgliteStore, options: DriverOptions): StoreDriver {
  const { schema, queueName } = options;
  const sql: Sql = async (text, params) => (await store.queryJobs<object>(text, params)).rows;

  return {
    jobs: sqlJobs(sql, options),
    queues: sqlQueues(sql, options),
    search: sqlSearch(sql, schema),
    metadata: sqlMetadata(sql, queueName),
    // No other process is held up, however long it takes.
    connect: () => sql(`${REQUIRE_FUNCTIONS}; ${addSearchIndexSql(schema, Number.MAX_SAFE_INTEGER)}`, []),
    // A full disk may still have room for the probe's one small row.
    probe: () => store.folder.requireRoomForJobs().then(() => probeTables(sql, queueName)),
    async listen(queue, wake, signal) {
      store.wakeUps.set(queue, wake);
      await once(signal, 'abort');
    },
  };
}
