import { cancelOnAbort, type Lease, type Pool } from '../pool.js';

type KnexConnection = Lease['connection'] & { __knex__disposed?: unknown; stream?: { destroy(): void } };

export interface KnexClient {
  driverName: string;
  config: { connectionPool?: unknown };
  connectionSettings?: { connectionTimeoutMillis?: number };
  /** A `tarn` pool. Knex has none when it only builds SQL. */
  pool: {
    min: number;
    max: number;
    createTimeoutMillis: number;
    numUsed(): number;
    acquire(): { promise: Promise<KnexConnection>; abort(): void };
    release(connection: KnexConnection): void;
  };
  raw(sql: string): { connection(connection: KnexConnection): PromiseLike<unknown> };
  destroyRawConnection(connection: KnexConnection): Promise<void>;
}

export function knexPool(client: KnexClient): Pool {
  const { pool } = client;
  return {
    source: pool,
    min: pool.min,
    max: pool.max,
    keeps: { count: pool.min, option: 'pool.min' },
    busy: () => pool.numUsed(),
    async acquire(signal) {
      // Knex gives up on a silent server by then, but would leave pg's socket open for ever.
      if (client.driverName === 'pg' && client.connectionSettings) {
        client.connectionSettings.connectionTimeoutMillis ??= pool.createTimeoutMillis;
      }
      // Knex's own `acquireConnection` prints a stack for each failure, and cannot be given up on.
      const pending = pool.acquire();
      const connection = await cancelOnAbort(pending.promise, signal, () => pending.abort());
      return {
        connection,
        query: (sql) => client.raw(sql).connection(connection),
        release: () => pool.release(connection),
        destroy() {
          connection.__knex__disposed = 'Warmup gave up on it';
          client.destroyRawConnection(connection).catch(() => {});
          // With mysql2 that would wait behind the query.
          connection.stream?.destroy();
          pool.release(connection);
        },
      };
    },
  };
}
