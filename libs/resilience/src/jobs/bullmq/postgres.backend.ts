import { DEFAULT_SCHEMA, type PgPool } from 'bullmq';
import pg from 'pg';
import { type Backend, PATIENCE_MS } from './backend.js';
import { SqlBackend } from './sql.backend.js';

/** Ten for queries, and one that listens for new jobs. */
const CONNECTIONS = 11;
const QUERY_TIMEOUT_MS = 15_000;

export function postgresBackend(address: string): Backend {
  const url = new URL(address);
  url.searchParams.set('options', `${url.searchParams.get('options') ?? ''} -c search_path=${DEFAULT_SCHEMA}`);
  const pool = new pg.Pool({
    connectionString: url.href,
    max: CONNECTIONS,
    keepAlive: true,
    connectionTimeoutMillis: PATIENCE_MS,
    query_timeout: QUERY_TIMEOUT_MS,
  });
  // A connection that drops with no listener ends the process. Its query fails too, and is reported there.
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  return new SqlBackend(pool as unknown as PgPool);
}
