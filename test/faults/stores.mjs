// The columns of the matrix. Each starts what a cell needs, and gives the settings that reach it.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import pg from 'pg';
import { withEmptyDatabase } from '../support/embedded.mjs';
import { eventually, startPgbouncer, startPostgres, startRedis, startSentinel } from '../support/servers.mjs';
import { ON_A_SMALL_DISK } from './instance.mjs';
import { startProxy } from './proxy.mjs';

export const STORES = {
  async PostgreSQL(cell) {
    const server = cell.own(await startPostgres({ settings: cell.fault.postgresSettings }));
    return behindProxy(cell, server, server);
  },

  /** In transaction mode, which is the harder one. */
  async PgBouncer(cell) {
    const server = cell.own(await startPostgres({ settings: cell.fault.postgresSettings }));
    const pooler = cell.own(await startPgbouncer(server.url, { settings: { server_login_retry: 1 } }));
    return behindProxy(cell, server, pooler);
  },

  async Redis(cell) {
    const server = cell.own(await startRedis({ settings: { 'repl-diskless-sync-delay': 0 } }));
    return behindProxy(cell, server, server);
  },

  async Sentinel(cell) {
    const server = cell.own(await startRedis({ settings: { 'repl-diskless-sync-delay': 0 } }));
    await startRedisReplica(cell, server);
    const sentinel = cell.own(await startSentinel('jobs', server));
    const jobConnection = { name: 'jobs', sentinels: [{ host: '127.0.0.1', port: sentinel.port }] };
    return { server, jobs: { url: server.url }, jobConnection, instances: 2 };
  },

  async Embedded(cell) {
    const dataDir = mkdtempSync(join(tmpdir(), 'resilience-faults-'));
    cell.own(dataDir, () => rmSync(dataDir, { recursive: true, force: true }));
    const parts = { jobs: { url: 'embedded', dataDir }, instances: 1 };
    if (cell.fault.needsSmallDisk) return { ...parts, launcher: ON_A_SMALL_DISK(dataDir) };
    withEmptyDatabase(dataDir);
    return parts;
  },
};

async function behindProxy(cell, server, entrance) {
  const proxy = cell.own(await startProxy(entrance));
  return { server, proxy, jobs: { url: proxy.url }, instances: 2 };
}

export const isRedis = (server) => server.url.startsWith('redis');

/** Sends statements past the proxy, as an operator would, and resolves with the first row of the last. */
export async function sql(server, ...statements) {
  const client = new pg.Client(server.url).on('error', () => {});
  await client.connect();
  try {
    let result;
    for (const statement of statements) result = await client.query(statement);
    return result.rows?.[0];
  } finally {
    await client.end();
  }
}

/** As `sql`, for one command. */
export async function redis(server, ...command) {
  const client = new Redis(server.url);
  try {
    return await client.call(...command);
  } finally {
    client.disconnect();
  }
}

export async function startRedisReplica(cell, primary) {
  const replica = cell.own(await startRedis());
  await redis(replica, 'REPLICAOF', '127.0.0.1', primary.port);
  await eventually(async () => /master_link_status:up/.test(await redis(replica, 'INFO', 'replication')));
  return replica;
}
