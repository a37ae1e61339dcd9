import type { Duplex } from 'node:stream';
import { promisify } from 'node:util';
import type mysql from 'mysql2';
import type { Lease, PendingLease, Pool } from '../pool.js';

type Connection = mysql.PoolConnection & { stream?: Duplex };
type Queue = { length: number; get(index: number): Connection };
type DriverPool = mysql.Pool & { _allConnections: Queue; _freeConnections: Queue };

/** mysql2's callback pool, which its promise pool wraps. */
export function mysql2Pool(source: object): Pool {
  const pool = source as DriverPool;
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
    acquire: () => acquire(pool),
  };
}

function acquire(pool: DriverPool): PendingLease {
  const getConnection = promisify(pool.getConnection.bind(pool));
  const connections = pool._allConnections;
  const countBefore = connections.length;
  const lease = getConnection().then(leaseOf);
  const newConnection = connections.length > countBefore ? connections.get(countBefore) : undefined;
  return { lease, cancel: () => destroy(newConnection) };
}

function leaseOf(connection: Connection): Lease {
  return {
    connection,
    query: promisify<string, unknown>(connection.query.bind(connection)),
    release: () => connection.release(),
    destroy: () => destroy(connection),
  };
}

/** mysql2's own `destroy` only half-closes the socket, which a stalled server would leave open. */
function destroy(connection: Connection | undefined): void {
  connection?.destroy();
  connection?.stream?.destroy();
}
