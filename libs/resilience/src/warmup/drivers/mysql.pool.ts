import type { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import { promisify } from 'node:util';
import { cancelOnAbort, type Pool } from '../pool.js';

interface MysqlConnection extends EventEmitter {
  stream: Duplex;
  query(sql: string, done: (error: Error | null) => void): void;
  release(): void;
  destroy(): void;
}

/** mysql2's callback pool, which its promise pool wraps. */
export interface MysqlPool {
  config: { connectionLimit: number; maxIdle?: number };
  _allConnections: { length: number; get(index: number): MysqlConnection | undefined };
  _freeConnections: { length: number };
  getConnection(done: (error: Error | null, connection: MysqlConnection) => void): void;
}

export function mysqlPool(pool: MysqlPool): Pool {
  const { connectionLimit, maxIdle = connectionLimit } = pool.config;
  const all = pool._allConnections;
  return {
    source: pool,
    min: 0,
    max: connectionLimit || Infinity,
    keeps: { count: maxIdle < connectionLimit ? maxIdle : Infinity, option: 'maxIdle' },
    busy: () => all.length - pool._freeConnections.length,
    async acquire(signal) {
      const before = all.length;
      const pending = promisify(pool.getConnection.bind(pool))();
      const opening = all.length > before ? all.get(before) : undefined;
      const connection = await cancelOnAbort(pending, signal, () => destroy(opening));
      return {
        connection,
        query: promisify(connection.query.bind(connection)),
        release: () => connection.release(),
        destroy: () => destroy(connection),
      };
    },
  };
}

/** mysql2's own `destroy` only half-closes the socket, which a stalled server would leave open. */
function destroy(connection: MysqlConnection | undefined): void {
  connection?.destroy();
  connection?.stream.destroy();
}
