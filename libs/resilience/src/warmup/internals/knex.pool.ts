import type { Duplex } from 'node:stream';
import type { Knex } from 'knex';
import type { Lease, PendingLease, Pool } from '../pool.js';

type Client = Knex['client'];
type Connection = Lease['connection'] & { __knex__disposed?: string; stream?: Duplex };

/** Uses Knex's `tarn` pool itself: `acquireConnection` prints a stack for each failure, and cannot be given up on. */
export function knexPool(client: Client): Pool {
  const { pool } = client;
  return {
    source: pool,
    min: pool.min,
    max: pool.max,
    maxIdle: Infinity,
    idleTimeout: pool.idleTimeoutMillis,
    countBusy: () => pool.numUsed(),
    acquire: () => acquire(client, pool),
  };
}

/** `pool` is passed beside its client, which forgets it when Knex is destroyed. */
function acquire(client: Client, pool: Client['pool']): PendingLease {
  // Knex gives up on a silent server by then, but would leave pg's socket open for ever.
  if (client.driverName === 'pg' && client.connectionSettings) {
    client.connectionSettings.connectionTimeoutMillis ??= pool.createTimeoutMillis;
  }
  const pending = pool.acquire();
  const lease = pending.promise.then((connection: Connection) => leaseOf(connection, client, pool));
  return { lease, cancel: () => pending.abort() };
}

function leaseOf(connection: Connection, client: Client, pool: Client['pool']): Lease {
  return {
    connection,
    query: (sql) => client.raw(sql).connection(connection),
    release: () => pool.release(connection),
    destroy() {
      connection.__knex__disposed = 'Warmup gave up on it';
      client.destroyRawConnection(connection).catch(() => {});
      // With mysql2, that call waits behind the query.
      connection.stream?.destroy();
      pool.release(connection);
    },
  };
}
