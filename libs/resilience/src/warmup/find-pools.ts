import { knexPool, mysqlPool, type Pool, pgPool } from './drivers.js';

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
  if (field(value, '_clients') && field(value, '_pendingQueue')) return [[name, pgPool(value)]];
  // The `mysql` package has the same field as an array, and connections of another kind.
  const connections = field(value, '_allConnections');
  if (connections && !Array.isArray(connections)) return [[name, mysqlPool(value)]];
  // mysql2's cluster, then its promise wrappers.
  if (field(value, '_serviceableNodeIds')) {
    return Object.entries(field(value, '_nodes')!).flatMap(([id, node]) => findPools(`${name}.${id}`, node.pool));
  }
  if (field(value, 'Promise')) return findPools(name, field(value, 'pool') ?? field(value, 'poolCluster'));
  // TypeORM, Drizzle, then Knex, which has no pool when it only builds SQL.
  if ((field(value, '@instanceof') as unknown) === Symbol.for('DataSource')) {
    const { master, poolCluster, pool, slaves } = field(value, 'driver') as Record<string, unknown>;
    return withReplicas(name, master ?? poolCluster ?? pool, slaves);
  }
  if (field(value, '$client')) return withReplicas(name, field(value, '$client'), field(value, '$replicas'));
  const client = typeof value === 'function' ? field(field(value, 'context'), 'client') : undefined;
  const borrowed = findPools(name, field(field(client, 'config'), 'connectionPool'));
  return borrowed.length === 0 && field(client, 'pool') ? [[name, knexPool(client!)]] : borrowed;
}

function withReplicas(name: string, primary: unknown, replicas: unknown): NamedPool[] {
  const all = [primary, ...(Array.isArray(replicas) ? replicas : [])];
  return all.flatMap((each, index) => findPools(index === 0 ? name : `${name}.replica${index}`, each));
}

/** An own data property, so that no getter of the app's is run. */
function field(value: object | undefined, key: string): object | undefined {
  return value && Object.getOwnPropertyDescriptor(value, key)?.value;
}
