import type { Duplex } from 'node:stream';
import { promisify } from 'node:util';
import { Logger } from '@nestjs/common';
import type { Knex } from 'knex';
import type mysql from 'mysql2';
import type pg from 'pg';
import { publicReason } from '../../config/public-reason.js';
import type { Lease, Pool } from '../pool.js';

/** pg and its forks share the `pg-pool` package. */
export function pgPool(source: object): Pool {
  const pool = source as pg.Pool & { _clients: pg.Client[] };
  const { min = 0, max, idleTimeoutMillis } = pool.options;
  // With no listener, the loss of one of the idle connections that we leave behind would end the process.
  if (pool.listenerCount('error') === 0) {
    pool.on('error', (error) => new Logger('Warmup').warn(`An idle connection was lost: ${publicReason(error)}`));
  }

  return {
    source,
    min,
    max,
    idleTimeout: idleTimeoutMillis || Infinity,
    countBusy: () => pool.totalCount - pool.idleCount,
    acquire() {
      const countBefore = pool.totalCount;
      const lease = pool
        .connect()
        .then((connection): Lease => ({
          connection,
          query: (sql) => connection.query(sql),
          release: () => connection.release(),
          destroy: () => connection.release(true),
        }));
      const newClient = pool._clients[countBefore];
      // By default pg waits on a silent server for ever, and that would use up the pool and hang its `end()`.
      return { lease, cancel: () => newClient?.connection?.stream.destroy() };
    },
  };
}

type MysqlConnection = mysql.PoolConnection & { stream?: Duplex };
type MysqlQueue = { length: number; get(index: number): MysqlConnection };

/** mysql2's callback pool, which its promise pool wraps. */
export function mysql2Pool(source: object): Pool {
  const pool = source as mysql.Pool & { _allConnections: MysqlQueue; _freeConnections: MysqlQueue };
  const { connectionLimit = 0, maxIdle = connectionLimit, idleTimeout = Infinity } = pool.config;
  // Only then does it look for idle connections, and `idleTimeout` holds for all of them, also within `maxIdle`.
  const closesIdle = maxIdle < connectionLimit;

  return {
    source,
    min: 0,
    max: connectionLimit || Infinity,
    maxIdle: closesIdle ? maxIdle : Infinity,
    idleTimeout: closesIdle ? idleTimeout : Infinity,
    countBusy: () => pool._allConnections.length - pool._freeConnections.length,
    acquire() {
      const getConnection = promisify(pool.getConnection.bind(pool));
      const countBefore = pool._allConnections.length;
      const lease = getConnection().then((connection): Lease => ({
        connection,
        query: promisify<string, unknown>(connection.query.bind(connection)),
        release: () => connection.release(),
        destroy: () => destroyMysql(connection),
      }));
      const newConnection = pool._allConnections.get(countBefore);
      return { lease, cancel: () => destroyMysql(newConnection) };
    },
  };
}

/** mysql2's own `destroy` only half-closes the socket, which a stalled server would leave open. */
function destroyMysql(connection: MysqlConnection | undefined): void {
  connection?.destroy();
  connection?.stream?.destroy();
}

type KnexConnection = Lease['connection'] & { __knex__disposed?: string; stream?: Duplex };

/** Uses Knex's `tarn` pool itself: `acquireConnection` prints a stack for each failure, and cannot be given up on. */
export function knexPool(client: Knex['client']): Pool {
  // Read once, since the client forgets its pool when Knex is destroyed.
  const { pool } = client;

  return {
    source: pool,
    min: pool.min,
    max: pool.max,
    idleTimeout: pool.idleTimeoutMillis,
    countBusy: () => pool.numUsed(),
    acquire() {
      // Knex gives up on a silent server by then, but would leave pg's socket open for ever.
      if (client.driverName === 'pg' && client.connectionSettings) {
        client.connectionSettings.connectionTimeoutMillis ??= pool.createTimeoutMillis;
      }
      const pending = pool.acquire();
      const lease = pending.promise.then((connection: KnexConnection): Lease => ({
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
      }));
      return { lease, cancel: () => pending.abort() };
    },
  };
}
