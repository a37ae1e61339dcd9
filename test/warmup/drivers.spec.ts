import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { drizzle } from 'drizzle-orm/node-postgres';
import { withReplicas } from 'drizzle-orm/pg-core';
import knex from 'knex';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { DataSource } from 'typeorm';
import { afterTest } from '../support/cleanup.js';
import { warming } from '../support/health.js';
import { describeWith } from '../support/needs.js';
import { bootWarming } from './boot-warming.js';
import { useDatabase } from './databases.js';
import { DRIVERS } from './drivers.js';

const provided = (useValue, provide: any = 'db') => ({ provide, useValue });

/** Warmup pings three times in it, so the test can stand still for four seconds. */
const IDLE_TIMEOUT = 6000;
/** Pools that close idle connections. mysql2 and Knex look for them once a second. */
const CLOSING_IDLE: Record<string, [string, (url: string) => any][]> = {
  postgres: [
    ['pg with no min', (url) => new pg.Pool({ connectionString: url, idleTimeoutMillis: IDLE_TIMEOUT })],
    [
      'Knex with a min of 0',
      (url) => knex({ client: 'pg', connection: url, pool: { min: 0, idleTimeoutMillis: IDLE_TIMEOUT } }),
    ],
  ],
  mariadb: [['mysql2 with maxIdle', (uri) => mysql.createPool({ uri, maxIdle: 2, idleTimeout: IDLE_TIMEOUT })]],
};

for (const kind of ['postgres', 'mariadb'] as const) {
  describeWith(kind, `warming each driver on ${kind}`, () => {
    const database = useDatabase(kind);

    it.each(Object.keys(DRIVERS[kind]))(
      '%s has five connections at Ready, and its first burst opens none',
      async (name) => {
        const account = await database.account();
        const db = await DRIVERS[kind][name](account.url);
        afterTest(db.end);
        const { ready, warnings } = await bootWarming(db.providers);

        expect(await ready()).toEqual({ db: { warm: true } });
        const warm = await account.connections();
        await Promise.all(Array.from({ length: 5 }, () => db.query(database.sleep(0.05))));

        expect(warm).toHaveLength(5);
        expect(await account.connections()).toEqual(warm);
        expect(warnings()).toEqual([]);
      },
    );

    it("warms TypeORM's replicas too", async () => {
      const accounts = [await database.account(), await database.account(), await database.account()];
      const [master, ...slaves] = accounts.map(({ url }) => ({ url }));
      const db = await new DataSource({ type: kind, replication: { master, slaves } } as any).initialize();
      afterTest(() => db.destroy());

      const pools = await (await bootWarming([provided(db, DataSource)])).ready();

      expect(Object.keys(pools).sort()).toEqual(
        kind === 'postgres'
          ? ['DataSource', 'DataSource.replica1', 'DataSource.replica2']
          : ['DataSource.MASTER', 'DataSource.SLAVE0', 'DataSource.SLAVE1'],
      );
      for (const account of accounts) expect(await account.connections()).toHaveLength(5);
    });

    it.each(CLOSING_IDLE[kind])('keeps the warm connections of %s past its idle timeout', async (_name, open) => {
      const account = await database.account();
      const pool = open(account.url);
      afterTest(() => pool.end?.() ?? pool.destroy());
      await (await bootWarming([provided(pool)])).ready();
      const warm = await account.connections();

      await sleep(IDLE_TIMEOUT + 1200);

      expect(warm.length).toBeGreaterThan(1);
      expect(await account.connections()).toEqual(warm);
    });
  });
}

describeWith('postgres', 'how many connections are warmed', () => {
  const database = useDatabase('postgres');

  async function pgPool(options = {}) {
    const account = await database.account();
    const pool = new pg.Pool({ connectionString: account.url, ...options });
    afterTest(() => pool.end());
    return { account, pool };
  }

  it.each([
    ["the pool's minimum", { min: 7 }, {}, 7],
    ['five, when it has none', {}, {}, 5],
    ['the setting, when there is one', { min: 8 }, { connections: 2 }, 2],
    ['never more than its maximum', { min: 3, max: 3 }, { connections: 20 }, 3],
    ['as many as a large pool wants', { min: 30, max: 30 }, {}, 30],
  ])('is %s', async (_title, options, settings, connections) => {
    const { account, pool } = await pgPool(options);
    const { ready, warnings } = await bootWarming([provided(pool)], settings);

    await ready();

    expect(await account.connections()).toHaveLength(connections);
    expect(warnings()).toEqual([]);
  });

  it('leaves out a connection that the app holds for good', async () => {
    const { account, pool } = await pgPool({ min: 3, max: 3 });
    const listener = await pool.connect();
    afterTest(() => listener.release());

    await (await bootWarming([provided(pool)])).ready();

    expect(await account.connections()).toHaveLength(3);
  });

  it('gives back a connection that a full pool hands over after the round has ended', async () => {
    const { pool } = await pgPool({ min: 1, max: 1 });
    const held = await pool.connect();
    const { failure, ready } = await bootWarming([provided(pool)], { timeout: '500ms' });
    expect(await failure()).toBe('No answer within 500ms');

    held.release();

    await ready();
    expect([pool.idleCount, pool.waitingCount]).toEqual([1, 0]);
  });

  it('runs the query once on each connection of a pool that three providers reach', async () => {
    const { pool } = await pgPool({ min: 4 });
    await pool.query('CREATE TABLE visits (pid int)');
    const providers = [provided(pool), provided(drizzle(pool), 'drizzle'), warming('orders', pool)];
    const { ready } = await bootWarming(providers, { query: 'INSERT INTO visits SELECT pg_backend_pid()' });

    expect(await ready()).toEqual({ orders: { warm: true } });
    const { rows } = await pool.query('SELECT count(*)::int AS runs, count(DISTINCT pid)::int AS pids FROM visits');
    expect(rows).toEqual([{ runs: 4, pids: 4 }]);
  });

  it("names a pool that is provided as pg's class as the app writes it", async () => {
    const { ready } = await bootWarming([provided((await pgPool()).pool, pg.Pool)]);
    expect(Object.keys(await ready())).toEqual(['Pool']);
  });

  it("covers Drizzle's replicas, and two pools of one name", async () => {
    const all = [await pgPool(), await pgPool(), await pgPool()];
    const db = withReplicas(drizzle(all[0].pool), [drizzle(all[1].pool)]);

    const pools = await (await bootWarming([provided(db), provided(all[2].pool, Symbol('db'))])).ready();

    expect(Object.keys(pools)).toEqual(['db', 'db.replica1', 'db-2']);
    for (const { account } of all) expect(await account.connections()).toHaveLength(5);
  });

  it("is Knex's own minimum of two, and none for a Knex that only builds SQL", async () => {
    const account = await database.account();
    const db = knex({ client: 'pg', connection: account.url });
    afterTest(() => db.destroy());

    const pools = await (await bootWarming([provided(db), provided(knex({ client: 'pg' }), 'builder')])).ready();

    expect(Object.keys(pools)).toEqual(['db']);
    expect(await account.connections()).toHaveLength(2);
  });
});
