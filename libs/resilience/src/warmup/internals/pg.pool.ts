import { Logger } from '@nestjs/common';
import type pg from 'pg';
import { publicReason } from '../../config/public-reason.js';
import type { Lease, PendingLease, Pool } from '../pool.js';

type DriverPool = pg.Pool & { _clients: pg.Client[] };

/** pg and its forks share the `pg-pool` package. */
export function pgPool(source: object): Pool {
  const pool = source as DriverPool;
  const { min = 0, max, idleTimeoutMillis } = pool.options;
  // With no listener, the loss of one of the idle connections that we leave behind would end the process.
  if (pool.listenerCount('error') === 0) pool.on('error', logLostConnection);

  return {
    source,
    min,
    max,
    maxIdle: Infinity,
    idleTimeout: idleTimeoutMillis || Infinity,
    countBusy: () => pool.totalCount - pool.idleCount,
    acquire: () => acquire(pool),
  };
}

function acquire(pool: DriverPool): PendingLease {
  const countBefore = pool.totalCount;
  const lease = pool.connect().then(leaseOf);
  const newClient = pool._clients[countBefore];
  // By default pg waits on a silent server for ever, and that would use up the pool and hang its `end()`.
  return { lease, cancel: () => newClient?.connection?.stream.destroy() };
}

function leaseOf(connection: pg.PoolClient): Lease {
  return {
    connection,
    query: (sql) => connection.query(sql),
    release: () => connection.release(),
    destroy: () => connection.release(true),
  };
}

function logLostConnection(error: Error): void {
  new Logger('Warmup').warn(`An idle connection was lost: ${publicReason(error)}`);
}
