import {
  assertSchemaCompatibility,
  type ConnectionOptions,
  createPostgresBackend,
  DEFAULT_SCHEMA,
  LATEST_SCHEMA_VERSION,
  type PgPool,
  runMigrations,
  SchemaMigrationRequiredError,
} from 'bullmq';
import type { PgliteStore } from '../embedded/pglite.store.js';
import type { Backend } from './backend.js';

/** BullMQ on anything shaped like a pg pool whose `search_path` is BullMQ's schema. */
export class SqlBackend implements Backend {
  readonly factory = createPostgresBackend as unknown as NonNullable<Backend['factory']>;
  readonly takesTransactions = true;

  constructor(private readonly pool: PgPool) {}

  async connect(): Promise<ConnectionOptions> {
    const client = await this.pool.connect();
    try {
      // Migrating takes rights that a role which only uses the schema may lack, so it is done only when due.
      const version = await assertSchemaCompatibility(client).catch((error: unknown) => {
        if (error instanceof SchemaMigrationRequiredError) return 0;
        throw error;
      });
      if (version < LATEST_SCHEMA_VERSION) await runMigrations(client);
    } finally {
      client.release(true);
    }
    return this.workerConnection();
  }

  workerConnection(): ConnectionOptions {
    return this.pool as unknown as ConnectionOptions;
  }

  close(): Promise<void> {
    return this.pool.end();
  }
}

export function embeddedBackend(store: PgliteStore): Backend {
  return new SqlBackend(store.pool(DEFAULT_SCHEMA) as PgPool);
}
