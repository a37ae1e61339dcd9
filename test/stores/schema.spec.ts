import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, it } from '@jest/globals';
import pg from 'pg';
import { runCommand } from '../../libs/resilience/src/cli/command.js';
import { sql } from '../faults/stores.mjs';
import { bootJobs, newQueue, Work } from '../jobs/harness.js';
import { probe } from '../support/health.js';
import { describeWith } from '../support/needs.js';
import { eventually, findProgram, freePort, startPostgres } from '../support/servers.mjs';

const migrate = (url, args: string[] = [], env = {}) =>
  runCommand(['migrate', ...args], { RESILIENCE_JOBS_URL: url, ...env });

/** The statements exactly as the manual gives them, for the role `app`. */
const GRANTS = /```sql\n(GRANT USAGE[^`]*)```/.exec(readFileSync('docs/job-stores.md', 'utf8'))![1];

/** Resolves with the reason, once the store has answered and the app is not ready for it. */
const whyNotReady = (url) =>
  eventually(async () => {
    const { code, error } = await probe(url);
    expect(code).toBe(503);
    expect(error.jobStore.reason).not.toContain('not answered yet');
    return error.jobStore.reason;
  });

const untilReady = (url) => eventually(async () => (await probe(url)).code === 200);

async function expectToRunAJob({ jobs, reaches }) {
  const { id } = await jobs.of(Work).quick();
  expect(await reaches(id, 'succeeded')).toMatchObject({ attempts: 1, history: [] });
}

describeWith('postgres', 'the schema of the job store', () => {
  let server;
  let databases = 0;
  beforeAll(async () => {
    server = await startPostgres();
    await sql(server, "CREATE ROLE app LOGIN PASSWORD 'app-secret'");
  });

  /** An empty database, in which the role `app` may create nothing. */
  async function newDatabase() {
    const name = `database_${++databases}`;
    await sql(server, `CREATE DATABASE ${name}`);
    const url = server.url.replace(/postgres$/, name);
    return { name, url, asApp: url.replace(/\/\/.*@/, '//app:app-secret@') };
  }

  it('keeps the app from being ready while a function is not the one that we call', async () => {
    const database = await newDatabase();
    await migrate(database.url);
    await sql(database, 'ALTER FUNCTION bullmq.extend_lock RENAME TO other');

    const app = await bootJobs({ url: database.url });

    expect(await whyNotReady(app.url)).toMatch(/bullmq is not as BullMQ made it.*extend_lock/);
  });

  it('keeps a role without DDL rights from being ready, until a DBA has migrated and granted', async () => {
    const database = await newDatabase();
    const app = await bootJobs({ url: database.asApp });

    expect(await whyNotReady(app.url)).toMatch(/has no tables yet, and this role may not change it. Run .* migrate/);
    expect((await probe(app.url, '/health/live')).code).toBe(200);
    expect(await migrate(database.url)).toEqual({
      exitCode: 0,
      stdout: expect.stringMatching(/^The schema bullmq was migrated from version 0 to version \d+\.$/),
    });
    await eventually(async () => expect(await whyNotReady(app.url)).toBe('permission denied for schema bullmq'));
    await sql(database, 'GRANT USAGE ON SCHEMA bullmq TO app', 'GRANT SELECT ON ALL TABLES IN SCHEMA bullmq TO app');
    await eventually(async () => expect(await whyNotReady(app.url)).toMatch(/grant this role .*INSERT on job,/));
    await sql(database, GRANTS);

    await untilReady(app.url);
    await expectToRunAJob(app);
    expect((await migrate(database.asApp)).stdout).toContain('is up to date');
  });

  it('is left alone with migrate: false, and --sql prepares it however often it is run', async () => {
    const database = await newDatabase();
    const app = await bootJobs({ url: database.url, migrate: false, schema: 'Jobs' });
    expect(await whyNotReady(app.url)).toMatch(
      /The schema Jobs has no tables yet, and resilience.jobs.migrate is false/,
    );

    const unreachable = `postgres://127.0.0.1:${await freePort()}/none`;
    const { stdout } = await migrate(unreachable, ['--sql'], { RESILIENCE_JOBS_SCHEMA: 'Jobs' });
    const psql = ['--no-psqlrc', '--quiet', '--set=ON_ERROR_STOP=1', database.url];
    for (let round = 0; round < 2; round++) execFileSync(findProgram('psql')!, psql, { input: stdout, stdio: 'pipe' });

    await untilReady(app.url);
    await expectToRunAJob(app);
  });

  it('is upgraded from an earlier version, and keeps its jobs', async () => {
    const database = await newDatabase();
    const { stdout: script } = await migrate(database.url, ['--sql']);
    const beforeVersion12 = script!.slice(0, script!.lastIndexOf('DO $step$', script!.indexOf('WHERE version = 12)')));
    const stored = `'${JSON.stringify({ version: 1, type: 'Work.quick', args: '[]' })}'`;
    await sql(
      database,
      `${beforeVersion12} COMMIT`,
      `SELECT bullmq.add_job('old', 'job-kept', '', ${stored}, '{}', 0, 0, 0, 1, NULL, NULL, NULL, NULL, NULL, false)`,
    );
    const app = await bootJobs({ url: database.url, queue: 'old', migrate: false });
    expect(await whyNotReady(app.url)).toContain('is out of date');

    expect((await migrate(database.url)).stdout).toContain('from version 11 to');

    await app.reaches('kept', 'succeeded');
  });

  it('is filled by a role that owns it and may create no other, and takes jobs in a transaction', async () => {
    const database = await newDatabase();
    await sql(database, 'CREATE SCHEMA prepared AUTHORIZATION app');
    const app = await bootJobs({ url: database.asApp, schema: 'prepared' });
    await expectToRunAJob(app);

    const transaction = new pg.Client(database.asApp);
    await transaction.connect();
    await app.jobs.of(Work, { id: 'joined', transaction }).quick();
    await transaction.end();

    await app.reaches('joined', 'succeeded');
    expect(await sql(database, "SELECT to_regnamespace('bullmq') AS schema")).toEqual({ schema: null });
  });

  it('is made once by instances that start together under repeatable read', async () => {
    const database = await newDatabase();
    await sql(server, `ALTER DATABASE ${database.name} SET default_transaction_isolation = 'repeatable read'`);
    const queue = newQueue();

    const apps = await Promise.all([1, 2, 3].map(() => bootJobs({ url: database.url, queue })));

    await Promise.all(apps.map(expectToRunAJob));
    expect(apps.flatMap(({ logs }) => logs).filter((line) => line.startsWith('error'))).toEqual([]);
  });

  it.each([
    ['a wrong password', (url) => url.replace(/:[^:/]+@/, ':wrong-secret@'), 'password authentication failed'],
    ['a database that is not there', (url) => `${url}_not_there`, 'does not exist'],
    ['TLS that the server lacks', (url) => `${url}?sslmode=verify-full`, 'does not support SSL'],
  ])('fails readiness and the command with the reason, given %s', async (_, spoil, reason) => {
    const app = await bootJobs({ url: spoil(server.url) });
    const outcome = await migrate(spoil(server.url));

    expect(await whyNotReady(app.url)).toContain(reason);
    expect(outcome).toEqual({ exitCode: 1, stderr: expect.stringContaining(reason) });
    expect(JSON.stringify([outcome, await probe(app.url), app.logs])).not.toMatch(/wrong-secret|test-db-secret/);
  });

  it('keeps an instance from being ready until its worker can claim a job, unless it has no worker', async () => {
    const database = await newDatabase();
    await migrate(database.url);
    await sql(database, GRANTS, 'REVOKE EXECUTE ON FUNCTION bullmq.move_to_active FROM PUBLIC');
    const producer = await bootJobs({ url: database.asApp, worker: { enabled: false } });
    const app = await bootJobs({ url: database.asApp });

    await untilReady(producer.url);
    await app.jobs.of(Work, { id: 'stored' }).quick();
    expect(await whyNotReady(app.url)).toBe('permission denied for function move_to_active');
    await sql(database, 'GRANT EXECUTE ON FUNCTION bullmq.move_to_active TO app');

    await untilReady(app.url);
    await app.reaches('stored', 'succeeded');
  });

  it('leaves an app ready when a store that has worked refuses it', async () => {
    const database = await newDatabase();
    await migrate(database.url);
    await sql(database, GRANTS);
    const app = await bootJobs({ url: database.asApp });
    await untilReady(app.url);

    await sql(database, 'REVOKE ALL ON ALL TABLES IN SCHEMA bullmq FROM app');

    await eventually(async () => (await app.metric('resilience_jobs_store_up')) === 0);
    expect((await probe(app.url)).code).toBe(200);
  });
});

describe('the migrate command', () => {
  it.each(['embedded', 'redis://127.0.0.1:1'])('has nothing to do for %s', async (url) => {
    expect(await migrate(url)).toEqual({ exitCode: 0, stdout: expect.stringContaining('Nothing to migrate') });
  });

  it('fails without a store, and on a schema that is no plain name', async () => {
    const badName = await migrate('embedded', ['--sql'], { RESILIENCE_JOBS_SCHEMA: 'a"; DROP TABLE b' });

    expect(await runCommand(['migrate'], {})).toEqual({
      exitCode: 1,
      stderr: expect.stringContaining('jobs.url is not set'),
    });
    expect(badName).toEqual({ exitCode: 1, stderr: expect.stringContaining('letters, digits and underscores') });
  });
});
