import { knexPool } from './knex.pool.js';
import { mysql2Pool } from './mysql2.pool.js';
import { pgPool } from './pg.pool.js';
import type { Pool } from '../pool.js';

export interface NamedPool {
  readonly name: string;
  readonly pool: Pool;
}

/** Gives the pools of a value that has its shape, and undefined for any other value. */
type Recognizer = (name: string, value: object) => NamedPool[] | undefined;

const RECOGNIZERS: Recognizer[] = [asPg, asMysql2, asMysql2Cluster, asMysql2Promise, asTypeOrm, asDrizzle, asKnex];

/** The pools that `value` is or wraps, known by shape so that no driver is imported. */
export function findPools(name: string, value: unknown): NamedPool[] {
  if (!value) return [];
  try {
    for (const recognize of RECOGNIZERS) {
      const pools = recognize(name, value);
      if (pools) return pools;
    }
  } catch {
    // Any provider of the app comes here: a proxy that throws is no pool, nor is what only looks like one.
  }
  return [];
}

function asPg(name: string, value: object): NamedPool[] | undefined {
  if (!field(value, '_clients') || !field(value, '_pendingQueue')) return undefined;
  return [{ name, pool: pgPool(value) }];
}

function asMysql2(name: string, value: object): NamedPool[] | undefined {
  const connections = field(value, '_allConnections');
  // The `mysql` package has the same field as an array, and connections of another kind.
  if (!connections || Array.isArray(connections)) return undefined;
  return [{ name, pool: mysql2Pool(value) }];
}

function asMysql2Cluster(name: string, value: object): NamedPool[] | undefined {
  if (!field(value, '_serviceableNodeIds')) return undefined;
  const nodes = Object.entries(field(value, '_nodes')!);
  return nodes.flatMap(([id, node]) => findPools(`${name}.${id}`, node.pool));
}

/** What `mysql2/promise` puts around a pool or a cluster. */
function asMysql2Promise(name: string, value: object): NamedPool[] | undefined {
  if (!field(value, 'Promise')) return undefined;
  return findPools(name, field(value, 'pool') ?? field(value, 'poolCluster'));
}

function asTypeOrm(name: string, value: object): NamedPool[] | undefined {
  const marker: unknown = field(value, '@instanceof');
  if (marker !== Symbol.for('DataSource')) return undefined;
  const { master, poolCluster, pool, slaves } = field(value, 'driver') as Record<string, unknown>;
  return withReplicas(name, master ?? poolCluster ?? pool, slaves);
}

function asDrizzle(name: string, value: object): NamedPool[] | undefined {
  const client = field(value, '$client');
  if (!client) return undefined;
  return withReplicas(name, client, field(value, '$replicas'));
}

function asKnex(name: string, value: object): NamedPool[] | undefined {
  if (typeof value !== 'function') return undefined;
  const client = field(value, 'context', 'client');

  const givenPools = findPools(name, field(client, 'config', 'connectionPool'));
  if (givenPools.length > 0) return givenPools;
  // Knex has no pool when it only builds SQL.
  return field(client, 'pool') ? [{ name, pool: knexPool(client) }] : [];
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
