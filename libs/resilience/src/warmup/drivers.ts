import type { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import { promisify } from 'node:util';
import { Logger } from '@nestjs/common';
import type { Knex } from 'knex';
import type mysql from 'mysql2';
import type pg from 'pg';
import { publicReason } from '../config/public-reason.js';

/** One driver's pool, as warmup needs it. */
export interface Pool {
  /** The driver's own object, which is the same however the pool was reached. */
  source: object;
  min: number;
  max: number;
  /** How many idle connections it keeps for good, and the option that says so. */
  keeps: [count: number, option: string];
  /** Connections that the app is using or opening. */
  busy(): number;
  /** `cancel` gives up on a connection that is still opening. */
  acquire(): { lease: Promise<Lease>; cancel(): void };
}

/** A connection that is checked out. A broken one is closed as it is released. */
export interface Lease {
  connection: Partial<EventEmitter>;
  query(sql: string): PromiseLike<unknown>;
  release(broken: boolean): void;
}

/** pg and its forks share the `pg-pool` package. */
export function pgPool(source: object): Pool {
  const pool = source as pg.Pool & { _clients: pg.Client[] };
  const { min = 0, max, idleTimeoutMillis } = pool.options;
  // Unheard, the loss of one of the idle connections that we leave behind would end the process.
  if (pool.listenerCount('error') === 0) {
    pool.on('error', (error) => new Logger('Warmup').warn(`An idle connection was lost: ${publicReason(error)}`));
  }
  function acquire(): ReturnType<Pool['acquire']> {
    const before = pool.totalCount;
    const lease = pool.connect().then((connection): Lease => {
      return { connection, query: (sql) => connection.query(sql), release: (broken) => connection.release(broken) };
    });
    // By default pg waits on a silent server for ever, and that would use up the pool and hang its `end()`.
    const opening = pool._clients[before];
    return { lease, cancel: () => opening?.connection?.stream.destroy() };
  }
  const busy = (): number => pool.totalCount - pool.idleCount;
  return { source, min, max, keeps: [idleTimeoutMillis ? min : Infinity, 'min'], busy, acquire };
}

type MysqlQueue = { length: number; get(index: number): mysql.PoolConnection };

/** mysql2's callback pool, which its promise pool wraps. */
export function mysqlPool(source: object): Pool {
  const pool = source as mysql.Pool & { _allConnections: MysqlQueue; _freeConnections: MysqlQueue };
  const { connectionLimit = 0, maxIdle = connectionLimit } = pool.config;
  const all = pool._allConnections;
  // mysql2's own `destroy` only half-closes the socket, which a stalled server would leave open.
  function destroy(connection?: mysql.PoolConnection & { stream?: Duplex }): void {
    connection?.destroy();
    connection?.stream?.destroy();
  }
  function acquire(): ReturnType<Pool['acquire']> {
    const before = all.length;
    const lease = promisify(pool.getConnection.bind(pool))().then((connection): Lease => {
      const query = promisify<string, unknown>(connection.query.bind(connection));
      return { connection, query, release: (broken) => (broken ? destroy(connection) : connection.release()) };
    });
    const opening = all.length > before ? all.get(before) : undefined;
    return { lease, cancel: () => destroy(opening) };
  }
  const kept = maxIdle < connectionLimit ? maxIdle : Infinity;
  const busy = (): number => all.length - pool._freeConnections.length;
  return { source, min: 0, max: connectionLimit || Infinity, keeps: [kept, 'maxIdle'], busy, acquire };
}

type KnexConnection = Lease['connection'] & { __knex__disposed?: string; stream?: Duplex };

/** Uses Knex's `tarn` pool itself: `acquireConnection` prints a stack for each failure, and cannot be given up on. */
export function knexPool(knexClient: object): Pool {
  const client = knexClient as Knex['client'];
  const { pool } = client;
  function release(connection: KnexConnection, broken: boolean): void {
    if (broken) {
      connection.__knex__disposed = 'Warmup gave up on it';
      client.destroyRawConnection(connection).catch(() => {});
      // With mysql2 that would wait behind the query.
      connection.stream?.destroy();
    }
    pool.release(connection);
  }
  function acquire(): ReturnType<Pool['acquire']> {
    // Knex gives up on a silent server by then, but would leave pg's socket open for ever.
    if (client.driverName === 'pg' && client.connectionSettings) {
      client.connectionSettings.connectionTimeoutMillis ??= pool.createTimeoutMillis;
    }
    const pending = pool.acquire();
    const lease = pending.promise.then((connection: KnexConnection): Lease => {
      const query: Lease['query'] = (sql) => client.raw(sql).connection(connection);
      return { connection, query, release: (broken) => release(connection, broken) };
    });
    return { lease, cancel: () => pending.abort() };
  }
  const { min, max } = pool;
  return { source: pool, min, max, keeps: [min, 'pool.min'], busy: () => pool.numUsed(), acquire };
}
