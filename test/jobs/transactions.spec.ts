import { readFileSync } from 'node:fs';
import { afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import { PrismaPg } from '@prisma/adapter-pg';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import knex from 'knex';
import { CompiledQuery, Kysely, PostgresDialect } from 'kysely';
import { EmbeddedStore, step } from 'nestjs-resilience-starter/jobs';
import pg from 'pg';
import { DataSource } from 'typeorm';
import ts from 'typescript';
import { describeWith } from '../support/needs.js';
import { startPostgres, startRedis } from '../support/servers.mjs';
import { officeWith } from './contract-lanes.js';
import { bootJobs, failWith, tempFolder, Work } from './harness.js';

/** The adapter exactly as the manual gives it. */
function fromManual(name: string) {
  const manual = readFileSync('docs/jobs.md', 'utf8');
  const [, source] = new RegExp(`export const ${name} = ([^]*?\\n}\\));`).exec(manual)!;
  const code = ts.transpile(`const adapter = ${source}`, { target: ts.ScriptTarget.ES2022 });
  // oxlint-disable-next-line typescript/no-implied-eval
  return new Function('sql', 'CompiledQuery', `${code}; return adapter`)(sql, CompiledQuery);
}

const AWKWARD = "what? $1 :name 'quoted' \\";

async function expectCommitAndRollback({ jobs, work, reaches }, inTransaction) {
  const enqueue = async (transaction, id) => {
    await jobs.of(Work, { id, transaction }).quick(id, AWKWARD);
    await transaction.query('INSERT INTO job (id) VALUES ($1)', [id]);
  };
  await inTransaction((transaction) => transaction.query('DELETE FROM job', []));

  const rolledBack = inTransaction(async (transaction) => {
    await enqueue(transaction, 'undone');
    throw new Error('roll back');
  });
  await expect(rolledBack).rejects.toThrow('roll back');
  await inTransaction((transaction) => enqueue(transaction, 'kept'));

  await reaches('kept', 'succeeded');
  expect(await jobs.get('undone')).toBeUndefined();
  expect(work.runs.map(({ args }) => args)).toEqual([['kept', AWKWARD]]);
  const { rows } = await inTransaction((transaction) => transaction.query('SELECT id FROM job', []));
  expect(rows).toEqual([{ id: 'kept' }]);
  const otherMethod = inTransaction((transaction) => jobs.of(Work, { id: 'kept', transaction }).patient());
  await expect(otherMethod).rejects.toThrow('belongs to a Work.quick job');

  const replace = (transaction, day) =>
    jobs.of(Work, { id: 'moved', replace: true, delay: '1h', transaction }).quick(day);
  await inTransaction((transaction) => replace(transaction, 'monday').then(() => replace(transaction, AWKWARD)));
  const notMoved = inTransaction((transaction) => replace(transaction, 'never').then(failWith(new Error('roll back'))));
  await expect(notMoved).rejects.toThrow('roll back');
  expect(await jobs.get('moved')).toMatchObject({ state: 'delayed', args: [AWKWARD] });
}

describeWith('postgres', "a job in the app's PostgreSQL transaction", () => {
  let url;
  const cleanups: (() => unknown)[] = [];
  const closing = (thing, close = 'destroy') => (cleanups.push(() => thing[close]()), thing);
  const newPool = (connectionString = url) =>
    closing(
      new pg.Pool({ connectionString, max: 20 }).on('error', () => {}),
      'end',
    );
  const withPg = (pool) => async (work) => {
    const client = await pool.connect();
    try {
      await client.query('BEGIN');
      const result = await work(client);
      await client.query('COMMIT');
      return result;
    } finally {
      client.release(true);
    }
  };

  beforeAll(async () => {
    ({ url } = await startPostgres());
    // Named as BullMQ's own table is, so that a mixed-up search_path would show.
    await newPool().query('CREATE TABLE job (id text)');
  });
  afterEach(async () => {
    for (const cleanup of cleanups.splice(0)) await cleanup();
  });

  const DRIVERS = {
    pg: async () => withPg(newPool()),
    async TypeORM() {
      const source = closing(await new DataSource({ type: 'postgres', url, driver: pg }).initialize());
      return (work) => source.transaction((manager) => work(fromManual('fromTypeOrm')(manager)));
    },
    // A generated client sends its raw queries through this adapter, which refuses a column of a type it does not know.
    async "Prisma's driver adapter"() {
      const adapter = await new PrismaPg(newPool()).connect();
      return async (work) => {
        const tx = await adapter.startTransaction();
        const send = (sql, args: unknown[] = []) => {
          const argTypes: any[] = args.map(() => ({ scalarType: 'unknown', arity: 'scalar' }));
          return tx.queryRaw({ sql, args, argTypes });
        };
        async function $queryRawUnsafe(sql, ...args) {
          const { columnNames, rows } = await send(sql, args);
          return rows.map((row) => Object.fromEntries(columnNames.map((name, index) => [name, row[index]])));
        }
        try {
          const result = await work(fromManual('fromPrisma')({ $queryRawUnsafe }));
          await send('COMMIT');
          return result;
        } finally {
          await send('ROLLBACK');
          await tx.rollback();
        }
      };
    },
    async Knex() {
      const db = closing(knex({ client: 'pg', connection: url }));
      return (work) => db.transaction((trx) => work(fromManual('fromKnex')(trx)));
    },
    async Kysely() {
      const db = new Kysely({ dialect: new PostgresDialect({ pool: newPool() }) });
      return (work) => db.transaction().execute((trx) => work(fromManual('fromKysely')(trx)));
    },
    async Drizzle() {
      const db = drizzle({ client: newPool() });
      return (work) => db.transaction((tx) => work(fromManual('fromDrizzle')(tx)));
    },
  };

  it.each(Object.keys(DRIVERS))('commits and rolls back with the rows of %s', async (driver) => {
    await expectCommitAndRollback(await bootJobs({ url }), await DRIVERS[driver]());
  });

  it('is one job when twenty transactions ask for it at once', async () => {
    const { jobs, work, reaches } = await bootJobs({ url });
    const inTransaction = withPg(newPool());

    const ask = () => inTransaction((transaction) => jobs.of(Work, { id: 'one', transaction }).quick());
    await Promise.all(Array.from({ length: 20 }, ask));

    await reaches('one', 'succeeded');
    expect(work.runs).toHaveLength(1);
  });

  it.each(Object.keys(DRIVERS))('goes to its lane through %s', async (driver) => {
    const Office = officeWith('reports');
    const { jobs, metric, queue } = await bootJobs({ url, worker: { enabled: false } }, { providers: [Office] });
    const inTransaction = await DRIVERS[driver]();

    await inTransaction((transaction) => jobs.of(Office, { id: 'r1', transaction }).report('r1'));

    expect(await metric('resilience_jobs', `name="${queue}/reports"`, 'state="waiting"')).toBe(1);
    const otherLane = inTransaction((transaction) => jobs.of(Office, { id: 'r1', transaction }).remind());
    await expect(otherLane).rejects.toThrow('belongs to a Office.report job');
  });

  it('is stored in the documented format, as a job outside one is', async () => {
    const { jobs, queue } = await bootJobs({ url, worker: { enabled: false } });
    const pool = newPool();
    await jobs.of(Work, { id: 'a:1', delay: '1h' }).quick('r1');
    await withPg(pool)((transaction) => jobs.of(Work, { id: 'b:1', delay: '1h', transaction }).quick('r1'));

    const { rows } = await pool.query(
      `SELECT id, process_at_ms - added_at_ms AS delay,
              to_jsonb(job) - '{id,seq,added_at_ms,process_at_ms}'::text[] #- '{opts,jobId}' AS rest
       FROM bullmq.job WHERE queue = $1 ORDER BY id`,
      [queue],
    );

    expect(rows[0]).toMatchObject({
      id: 'job-a~003a1',
      delay: '3600000',
      rest: { name: 'Quick r1', data: { version: 1, type: 'Work.quick', args: '["r1"]' } },
    });
    expect(rows[1]).toEqual({ ...rows[0], id: 'job-b~003a1' });
  });

  it('is refused on another database, or with something that is no transaction', async () => {
    const { jobs } = await bootJobs({ url });
    const pool = newPool();
    await pool.query('CREATE DATABASE other');
    const enqueue = (transaction) => jobs.of(Work, { id: 'x', transaction }).quick();

    await expect(enqueue(newPool(url.replace(/postgres$/, 'other')))).rejects.toThrow(
      'the transaction is not on the database of resilience.jobs.url',
    );
    await expect(enqueue({ password: 'secret' })).rejects.toThrow(
      /transaction must be an object with query\(sql, params\)\.$/,
    );
    await expect(enqueue({ query: async () => [] })).rejects.toThrow('must resolve to { rows }');
    const deadlock = Object.assign(new Error('deadlock'), { code: '40P01' });
    await expect(enqueue({ query: () => Promise.reject(deadlock) })).rejects.toBe(deadlock);
    expect(await jobs.get('x')).toBeUndefined();
  });
});

describe('a job in an embedded transaction', () => {
  it("commits and rolls back with the app's rows, and nothing inside it deadlocks", async () => {
    const booted = await bootJobs({ url: 'embedded', dataDir: tempFolder() });
    const store = booted.app.get(EmbeddedStore);
    await store.query('CREATE TABLE job (id text); CREATE TABLE event (id text)');

    await expectCommitAndRollback(booted, (work) => store.transaction(work));

    for (const outer of [() => store.query('SELECT 1'), () => booted.jobs.of(Work).quick()]) {
      await expect(store.transaction(outer)).rejects.toThrow('would wait for the transaction that it is in');
    }
    await store.vacuum();
    const tidied = await store.query("SELECT reltuples FROM pg_class WHERE oid = 'bullmq.job'::regclass");
    expect(tidied.rows).toEqual([{ reltuples: 2 }]);
    let leftRunning!: Promise<any>;
    await store.transaction(async () => {
      leftRunning = new Promise((resolve) => setTimeout(resolve, 200)).then(() => store.query('SELECT 1 AS one'));
    });
    expect((await leftRunning).rows).toEqual([{ one: 1 }]);

    booted.work.behave = () => step('first', () => 1).then(() => store.transaction(() => step('inside', () => 2)));
    await booted.jobs.of(Work, { id: 'steps' }).guarded();
    expect((await booted.reaches('steps', 'failed')).history[0].error).toContain('would wait for the transaction');
  });
});

describeWith('redis', 'a transaction on Redis', () => {
  it('is refused, and stores nothing', async () => {
    const { jobs } = await bootJobs({ url: (await startRedis()).url });
    const transaction = { query: async () => ({ rows: [] }) };

    await expect(jobs.of(Work, { id: 'x', transaction }).quick()).rejects.toThrow(
      'a job on Redis cannot join a transaction',
    );
    expect(await jobs.get('x')).toBeUndefined();
  });
});
