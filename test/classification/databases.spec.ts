import { beforeEach, describe, expect, it } from '@jest/globals';
import { PrismaPg } from '@prisma/adapter-pg';
import knex from 'knex';
import mysql from 'mysql2/promise';
import { RetryPolicy } from 'nestjs-resilience-starter';
import pg from 'pg';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import { afterTest } from '../support/cleanup.js';
import { describeWith } from '../support/needs.js';
import { startRelay } from '../support/relay.mjs';
import { eventually, freePort, startPgbouncer } from '../support/servers.mjs';
import { useDatabase } from '../warmup/databases.js';
import { BAD_DATA, breakerAfterFiveFailures, expectFailure, IN_DOUBT, NEITHER, SAFE_TO_RETRY } from './outcomes.js';

const CONNECT_TIMEOUT = 1500;
const ignore = () => {};

function pgPool(url) {
  const pool = new pg.Pool({ connectionString: url, max: 1, connectionTimeoutMillis: CONNECT_TIMEOUT });
  afterTest(() => pool.end());
  return pool.on('error', ignore).on('connect', (client) => client.on('error', ignore));
}

async function typeOrm(options) {
  const source = await new DataSource({ poolSize: 1, ...options }).initialize();
  afterTest(() => source.destroy().catch(ignore));
  return (sql) => source.query(sql);
}

function viaKnex(client, connection) {
  const log = { warn: ignore, error: ignore };
  const database = knex({ client, connection, log, pool: { min: 0, max: 1 } });
  afterTest(() => database.destroy());
  return (sql) => database.raw(sql);
}

function viaSequelize(url, dialectOptions) {
  const database = new Sequelize(url, { logging: false, pool: { max: 1 }, dialectOptions });
  afterTest(() => database.close().catch(ignore));
  return (sql) => database.query(sql);
}

// Each gives a function that runs SQL on one connection, so that a transaction can span its calls.
const CLIENTS = {
  postgres: {
    pg: (url) => {
      const pool = pgPool(url);
      return (sql) => pool.query(sql);
    },
    TypeORM: (url) => typeOrm({ type: 'postgres', url, connectTimeoutMS: CONNECT_TIMEOUT }),
    Knex: (url) => viaKnex('pg', { connectionString: url, connectionTimeoutMillis: CONNECT_TIMEOUT }),
    Sequelize: (url) => viaSequelize(url, { connectionTimeoutMillis: CONNECT_TIMEOUT }),
    "Prisma's adapter": async (url) => {
      const adapter = await new PrismaPg(pgPool(url)).connect();
      return (sql) => adapter.executeRaw({ sql, args: [], argTypes: [] });
    },
  },
  mariadb: {
    mysql2: (url) => {
      const pool = mysql.createPool({ uri: url, connectionLimit: 1, connectTimeout: CONNECT_TIMEOUT });
      afterTest(() => pool.end().catch(ignore));
      return (sql) => pool.query(sql);
    },
    TypeORM: (url) => typeOrm({ type: 'mariadb', url, connectTimeout: CONNECT_TIMEOUT }),
    Knex: (url) => viaKnex('mysql2', { uri: url, connectTimeout: CONNECT_TIMEOUT }),
    Sequelize: (url) => viaSequelize(url.replace(/^\w+/, 'mysql'), { connectTimeout: CONNECT_TIMEOUT }),
  },
};

const SHORT_LOCK_WAIT = { postgres: "SET lock_timeout = '50ms'", mariadb: 'SET innodb_lock_wait_timeout = 0' };
const SHORT_STATEMENTS = { postgres: "SET statement_timeout = '100ms'", mariadb: 'SET max_statement_time = 0.1' };
const READ_ONLY = { postgres: 'SET default_transaction_read_only = on', mariadb: 'SET SESSION TRANSACTION READ ONLY' };
const BAD_STATEMENTS = {
  postgres: [
    ['a duplicate key', 'INSERT INTO accounts VALUES (1, 0)'],
    ['a malformed UUID', "SELECT 'not-a-uuid'::uuid"],
  ],
  mariadb: [
    ['a duplicate key', 'INSERT INTO accounts VALUES (1, 0)'],
    ['text for a number', "INSERT INTO accounts VALUES (3, 'many')"],
    ['a missing value', 'INSERT INTO accounts (charges) VALUES (0)'],
  ],
};
const charge = (id) => `UPDATE accounts SET charges = charges + 1 WHERE id = ${id}`;
const payment = () => new RetryPolicy({ idempotent: false, delay: 1 });

for (const kind of ['postgres', 'mariadb'] as const) {
  describeWith(kind, `the errors of ${kind}`, () => {
    const database = useDatabase(kind);
    const charges = async () =>
      (await database.rows('SELECT charges FROM accounts ORDER BY id')).map((row) => row.charges);
    beforeEach(async () => {
      await database.rows('DROP TABLE IF EXISTS accounts');
      await database.rows('CREATE TABLE accounts (id int PRIMARY KEY, charges int)');
      await database.rows('INSERT INTO accounts VALUES (1, 0), (2, 0)');
      if (kind === 'postgres') await database.rows('GRANT ALL ON accounts TO PUBLIC');
    });

    describe.each(Object.keys(CLIENTS[kind]))('through %s', (name) => {
      const open = async (url) => CLIENTS[kind][name](url);
      const chargeAt = async (url) => (await open(url))(charge(1));

      async function connected(limit = 20) {
        const account = await database.account();
        await account.limit(limit);
        const relay = await startRelay(account.url);
        afterTest(relay.close);
        const run = await open(relay.url);
        await run('SELECT 1');
        return { account, relay, run };
      }

      it('a refusal, a silent server and a full server are safe to retry', async () => {
        const { account, relay } = await connected(1);
        relay.silent = true;
        const closed = Object.assign(new URL(account.url), { port: await freePort() }).href;

        for (const url of [closed, relay.url, account.url]) await expectFailure(chargeAt(url), SAFE_TO_RETRY);

        expect(await charges()).toEqual([0, 0]);
      });

      it.each(['reset', 'close'])('a payment whose reply is lost to a %s is not charged again', async (end) => {
        const { relay, run } = await connected();
        relay.mute = true;
        let attempts = 0;
        const failed = expectFailure(
          payment().execute(() => (attempts++, run(charge(1)))),
          IN_DOUBT,
        );
        await eventually(async () => (await charges())[0] === 1);

        relay.mute = false;
        await relay[end]();

        await failed;
        expect([attempts, await charges()]).toEqual([1, [1, 0]]);
      });

      it('a query whose connection the server kills is in doubt', async () => {
        const { account, run } = await connected();
        const failed = expectFailure(run(database.sleep(30)), IN_DOUBT);

        await database.kill(await eventually(async () => (await account.sleepers())[0] ?? false));

        await failed;
      });

      it('the loser of a deadlock was rolled back, so each payment is retried and charged once', async () => {
        const sessions = [await connected(), await connected()];
        const attempts: Promise<unknown>[] = [];
        let locked = 0;
        async function transfer(run, first, second) {
          await run('BEGIN');
          await run(charge(first));
          locked++;
          await eventually(() => locked >= 2);
          await run(charge(second));
          await run('COMMIT');
        }
        const pay = ({ run }, index) =>
          payment().execute(async ({ attempt }) => {
            if (attempt > 1) await run('ROLLBACK');
            attempts.push(transfer(run, 1 + index, 2 - index));
            return attempts.at(-1);
          });

        await Promise.all(sessions.map(pay));

        await expectFailure(Promise.all(attempts), SAFE_TO_RETRY);
        expect(await charges()).toEqual([2, 2]);
      });

      it('a wait for a lock that runs out had no effect', async () => {
        const [holder, waiter] = [await connected(), await connected()];
        for (const sql of ['BEGIN', charge(1)]) await holder.run(sql);
        await waiter.run(SHORT_LOCK_WAIT[kind]);

        await expectFailure(waiter.run(charge(1)), SAFE_TO_RETRY);

        await holder.run('ROLLBACK');
        expect(await charges()).toEqual([0, 0]);
      });

      it("a statement that passes the server's time limit is transient", async () => {
        const { run } = await connected();
        await run(SHORT_STATEMENTS[kind]);

        await expectFailure(run(database.sleep(30)), IN_DOUBT);
      });

      it('a duplicate key and bad SQL are neither transient nor permanent', async () => {
        const { run } = await connected();

        await expectFailure(run('INSERT INTO accounts VALUES (1, 0)'), BAD_DATA);
        await expectFailure(run('SELEKT'), NEITHER);
      });

      it.each(BAD_STATEMENTS[kind])('five requests with %s leave the breaker closed', async (_what, sql) => {
        const { run } = await connected();

        expect(await breakerAfterFiveFailures(() => run(sql))).toBe('closed');
      });

      it('five refused connections open the breaker', async () => {
        const closed = Object.assign(new URL((await database.account()).url), { port: await freePort() }).href;

        expect(await breakerAfterFiveFailures(() => chargeAt(closed))).toBe('open');
      });

      it('a write to a read-only session, and a lock that is not free at once, had no effect', async () => {
        const [holder, waiter] = [await connected(), await connected()];
        for (const sql of ['BEGIN', charge(1)]) await holder.run(sql);

        await expectFailure(waiter.run('SELECT * FROM accounts FOR UPDATE NOWAIT'), SAFE_TO_RETRY);
        await holder.run('ROLLBACK');
        await holder.run(READ_ONLY[kind]);
        await expectFailure(holder.run(charge(2)), SAFE_TO_RETRY);

        expect(await charges()).toEqual([0, 0]);
      });

      if (kind === 'postgres') {
        it('a serialization failure had no effect', async () => {
          const { run } = await connected();
          for (const sql of ['BEGIN ISOLATION LEVEL SERIALIZABLE', 'SELECT * FROM accounts']) await run(sql);
          await database.rows(charge(1));

          await expectFailure(run(charge(1)), SAFE_TO_RETRY);

          expect(await charges()).toEqual([1, 0]);
        });
      }
    });

    if (kind === 'postgres') {
      it('a missing parameter is a bug, not an outage', async () => {
        const pool = pgPool((await database.account()).url);
        const query = () => pool.query('SELECT $1::int + $2::int', [1]);

        await expect(query()).rejects.toMatchObject({ code: '08P01' });
        await expectFailure(query(), BAD_DATA);
        expect(await breakerAfterFiveFailures(query)).toBe('closed');
      });

      it('a session that was ended for idling in a transaction had no effect', async () => {
        const client = await new pg.Client((await database.account()).url).connect();
        const ended = new Promise((_resolve, reject) => client.on('error', reject));
        await client.query(`BEGIN; SET LOCAL idle_in_transaction_session_timeout = 20; ${charge(1)}`);

        await expectFailure(ended, SAFE_TO_RETRY);

        await expect(ended).rejects.toMatchObject({ code: '25P03' });
        expect(await charges()).toEqual([0, 0]);
      });

      it("a query that finds Knex's or Sequelize's pool full was not sent", async () => {
        const { url } = await database.account();
        const pool = { min: 0, max: 1 };
        const builder = knex({ client: 'pg', connection: url, pool, log: { warn: ignore } });
        const sequelize = new Sequelize(url, { logging: false, pool });
        afterTest(() => Promise.all([builder.destroy(), sequelize.close()]));
        for (const held of [await builder.transaction(), await sequelize.transaction()]) afterTest(() => held.commit());
        builder.client.pool.acquireTimeoutMillis = 50;
        (sequelize.connectionManager as any).pool.acquireTimeoutMillis = 50;

        await expectFailure(builder.raw(charge(1)), SAFE_TO_RETRY);
        await expectFailure(sequelize.query(charge(1)), SAFE_TO_RETRY);
      });

      describeWith('pgbouncer', 'behind PgBouncer', () => {
        it('a full pooler is an outage, though it has the same code as a missing parameter', async () => {
          const pooler = await startPgbouncer((await database.account()).url, { settings: { max_client_conn: 1 } });
          afterTest(pooler.close);
          await pgPool(pooler.url).query('SELECT 1');
          const query = () => pgPool(pooler.url).query(charge(1));

          await expect(query()).rejects.toMatchObject({ code: '08P01' });
          await expectFailure(query(), IN_DOUBT);
        });
      });
    } else {
      it('a write to a replica had no effect', async () => {
        const account = await database.account();
        await database.rows('SET GLOBAL read_only = ON');
        afterTest(() => database.rows('SET GLOBAL read_only = OFF'));

        await expectFailure(CLIENTS.mariadb.mysql2(account.url)(charge(1)), SAFE_TO_RETRY);

        expect(await charges()).toEqual([0, 0]);
      });
    }

    it("a query that passes the driver's own time limit is in doubt, and did happen", async () => {
      const relay = await startRelay((await database.account()).url);
      afterTest(relay.close);
      const client: any =
        kind === 'postgres' ? await new pg.Client(relay.url).connect() : await mysql.createConnection(relay.url);
      client.on('error', ignore);
      relay.mute = true;

      await expectFailure(
        client.query({ text: charge(1), sql: charge(1), query_timeout: 100, timeout: 100 }),
        IN_DOUBT,
      );

      await eventually(async () => (await charges())[0] === 1);
    });

    it('a query on a connection that was already lost, or that finds the pool full, was not sent', async () => {
      const relay = await startRelay((await database.account()).url);
      afterTest(relay.close);
      const pool: any =
        kind === 'postgres'
          ? pgPool(relay.url)
          : mysql.createPool({ uri: relay.url, connectionLimit: 1, waitForConnections: false });
      const held = await (kind === 'postgres' ? pool.connect() : pool.getConnection());
      afterTest(() => held.release());
      await expectFailure(pool.query(charge(1)), SAFE_TO_RETRY);

      await new Promise((resolve) => {
        held.on('error', resolve);
        relay.reset();
      });

      await expectFailure(held.query(charge(1)), SAFE_TO_RETRY);
      expect(await charges()).toEqual([0, 0]);
    });
  });
}
