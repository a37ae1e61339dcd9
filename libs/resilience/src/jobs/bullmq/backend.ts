import * as bullmq from 'bullmq';
import type { Redis, RedisOptions } from 'ioredis';
import type { PgliteStore } from '../embedded/pglite.store.js';

/** How long a store may stay silent before it counts as down. */
export const PATIENCE_MS = 5000;

/** How BullMQ reaches one kind of store. Its types default to Redis, and we use only what all stores share. */
export interface Backend {
  /** BullMQ's PostgreSQL backend. Without it the store is Redis. */
  readonly factory?: bullmq.BackendFactory<bullmq.RedisQueueBackend, bullmq.ConnectionOptions>;
  /** Reaches the store, and gives a queue's or a worker's connection. After a failure it is called again. */
  connect(role: 'queue' | 'worker'): Promise<object>;
  close(): Promise<unknown>;
}

export async function createBackend(url: string, embedded: PgliteStore | undefined): Promise<Backend> {
  if (embedded) return sqlBackend((await embedded.pool(bullmq.DEFAULT_SCHEMA)) as bullmq.PgPool);
  if (/^redis/i.test(url)) return redisBackend(url, (await import('ioredis')).Redis);
  const address = new URL(url);
  const ownOptions = address.searchParams.get('options') ?? '';
  address.searchParams.set('options', `${ownOptions} -c search_path=${bullmq.DEFAULT_SCHEMA}`);
  const timeouts = { connectionTimeoutMillis: PATIENCE_MS, query_timeout: 3 * PATIENCE_MS, keepAlive: true };
  // Ten connections for queries, and one that listens for new jobs.
  const pool = new (await import('pg')).default.Pool({ connectionString: address.href, max: 11, ...timeouts });
  // A connection that drops with no listener ends the process. Its query fails too, and is reported there.
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  return sqlBackend(pool as bullmq.PgPool);
}

function sqlBackend(pool: bullmq.PgPool): Backend {
  async function connect(): Promise<object> {
    // Migrating takes rights that a role which only uses the schema may lack, so it is done only when due.
    if ((await bullmq.assertSchemaCompatibility(pool).catch(ifNoSchema)) < bullmq.LATEST_SCHEMA_VERSION) {
      const client = await pool.connect();
      await bullmq.runMigrations(client).finally(() => client.release(true));
    }
    return pool;
  }
  return { factory: bullmq.createPostgresBackend as never, connect, close: () => pool.end() };
}

function ifNoSchema(error: unknown): number {
  if (error instanceof bullmq.SchemaMigrationRequiredError) return 0;
  throw error;
}

/** A caller is told that Redis is down, while a worker waits in the client for it to return. */
const REDIS_OPTIONS = {
  queue: { enableOfflineQueue: false, maxRetriesPerRequest: 0, commandTimeout: PATIENCE_MS },
  worker: { maxRetriesPerRequest: null },
} satisfies Record<string, RedisOptions>;

function redisBackend(url: string, Client: typeof Redis): Backend {
  const clients = new Map<string, Redis>();
  let closed = false;
  // BullMQ's copy of the worker's client can be revived after its close, and would keep the process alive.
  const retryStrategy = (tries: number): number | null => (closed ? null : Math.min(tries * 100, 1000));
  async function connect(role: 'queue' | 'worker'): Promise<object> {
    clients.get(role)?.disconnect();
    const client = new Client(url, { ...REDIS_OPTIONS[role], retryStrategy, disconnectTimeout: 100 });
    clients.set(role, client);
    return new Promise((resolve, reject) => client.on('error', reject).on('ready', () => resolve(client)));
  }
  async function close(): Promise<void> {
    closed = true;
    for (const client of clients.values()) client.disconnect();
  }
  return { connect, close };
}
