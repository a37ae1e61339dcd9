import { type KnexClient, knexPool } from './drivers/knex.pool.js';
import { type MysqlPool, mysqlPool } from './drivers/mysql.pool.js';
import { type PgPool, pgPool } from './drivers/pg.pool.js';
import type { Pool } from './pool.js';

export type NamedPool = readonly [name: string, pool: Pool];

const TYPEORM_DATA_SOURCE = Symbol.for('DataSource');

/** The pools that `value` is or wraps, known by shape so that no driver is imported. */
export function findPools(name: string, value: unknown): NamedPool[] {
  try {
    return recognize(name, value);
  } catch {
    // Any provider of the app comes here: a proxy that throws is no pool, nor is what only looks like one.
    return [];
  }
}

function recognize(name: string, value: unknown): NamedPool[] {
  if (field(value, '_clients') && field(value, '_pendingQueue')) return [[name, pgPool(value as PgPool)]];
  // The `mysql` package has the same field as an array, and connections of another kind.
  const connections = field(value, '_allConnections');
  if (connections && !Array.isArray(connections)) return [[name, mysqlPool(value as MysqlPool)]];
  if (field(value, '_serviceableNodeIds')) return inMysqlCluster(name, field(value, '_nodes') as object);
  // mysql2's promise wrappers.
  if (field(value, 'Promise')) return findPools(name, field(value, 'pool') ?? field(value, 'poolCluster'));
  if (field(value, '@instanceof') === TYPEORM_DATA_SOURCE) return inTypeOrm(name, field(value, 'driver'));
  if (field(value, '$client')) return inDrizzle(name, value);
  const knexClient = typeof value === 'function' && field(field(value, 'context'), 'client');
  return field(knexClient, 'pool') ? inKnex(name, knexClient as KnexClient) : [];
}

function inMysqlCluster(name: string, nodes: object): NamedPool[] {
  return Object.entries(nodes).flatMap(([id, node]) => findPools(`${name}.${id}`, field(node, 'pool')));
}

function inTypeOrm(name: string, driver: unknown): NamedPool[] {
  const primary = field(driver, 'master') ?? field(driver, 'poolCluster') ?? field(driver, 'pool');
  return [...findPools(name, primary), ...inReplicas(name, field(driver, 'slaves'))];
}

function inDrizzle(name: string, database: unknown): NamedPool[] {
  return [...findPools(name, field(database, '$client')), ...inReplicas(name, field(database, '$replicas'))];
}

function inKnex(name: string, client: KnexClient): NamedPool[] {
  const borrowed = findPools(name, client.config.connectionPool);
  return borrowed.length > 0 ? borrowed : [[name, knexPool(client)]];
}

function inReplicas(name: string, replicas: unknown): NamedPool[] {
  if (!Array.isArray(replicas)) return [];
  return replicas.flatMap((replica, index) => findPools(`${name}.replica${index + 1}`, replica));
}

/** An own data property, so that no getter of the app's is run. */
function field(value: unknown, key: string): unknown {
  return value ? Object.getOwnPropertyDescriptor(value, key)?.value : undefined;
}
