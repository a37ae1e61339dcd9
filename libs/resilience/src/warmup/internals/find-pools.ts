import type { Pool } from '../pool.js';
import { knexPool, mysql2Pool, pgPool } from './drivers.js';

export type NamedPool = [name: string, pool: Pool];

/** The pools that `value` is or wraps, known by shape so that no driver is imported. */
export function findPools(name: string, value: unknown): NamedPool[] {
  try {
    return value ? recognize(name, value) : [];
  } catch {
    // Any provider of the app comes here: a proxy that throws is no pool, nor is what only looks like one.
    return [];
  }
}

function recognize(name: string, value: object): NamedPool[] {
  const isPg = field(value, '_clients') && field(value, '_pendingQueue');
  if (isPg) return [[name, pgPool(value)]];

  // The `mysql` package has the same field as an array, and connections of another kind.
  const isMysql2 = field(value, '_allConnections') && !Array.isArray(field(value, '_allConnections'));
  if (isMysql2) return [[name, mysql2Pool(value)]];

  const clusterNodes = field(value, '_serviceableNodeIds') && field(value, '_nodes');
  if (clusterNodes) return Object.entries(clusterNodes).flatMap(([id, node]) => findPools(`${name}.${id}`, node.pool));

  const isMysql2Promise = field(value, 'Promise');
  if (isMysql2Promise) return findPools(name, field(value, 'pool') ?? field(value, 'poolCluster'));

  const isTypeOrm = Object.is(field(value, '@instanceof'), Symbol.for('DataSource'));
  if (isTypeOrm) {
    const { master, poolCluster, pool, slaves } = field(value, 'driver') as Record<string, unknown>;
    return withReplicas(name, master ?? poolCluster ?? pool, slaves);
  }

  const drizzleClient = field(value, '$client');
  if (drizzleClient) return withReplicas(name, drizzleClient, field(value, '$replicas'));

  const knexClient = typeof value === 'function' ? field(value, 'context', 'client') : undefined;
  const givenToKnex = findPools(name, field(knexClient, 'config', 'connectionPool'));
  if (givenToKnex.length > 0) return givenToKnex;
  // Knex has no pool when it only builds SQL.
  return field(knexClient, 'pool') ? [[name, knexPool(knexClient)]] : [];
}

function withReplicas(name: string, primary: unknown, replicas: unknown): NamedPool[] {
  const pools = findPools(name, primary);
  if (!Array.isArray(replicas)) return pools;
  const ofReplicas = replicas.flatMap((replica, index) => findPools(`${name}.replica${index + 1}`, replica));
  return [...pools, ...ofReplicas];
}

/** Follows own data properties only, so that no getter of the app's is run. */
function field(holder: object | undefined, ...path: string[]): object | undefined {
  let value = holder;
  for (const key of path) value &&= Object.getOwnPropertyDescriptor(value, key)?.value;
  return value;
}
