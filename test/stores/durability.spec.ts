import fs from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it, jest } from '@jest/globals';
import { EmbeddedStore } from 'nestjs-resilience-starter/jobs';
import pg from 'pg';
import { redis, sql } from '../faults/stores.mjs';
import { bootJobs, tempFolder, Work } from '../jobs/harness.js';
import { afterTest } from '../support/cleanup.js';
import { withEmptyDatabase } from '../support/embedded.mjs';
import { describeWith } from '../support/needs.js';
import { eventually, startPgbouncer, startPostgres, startRedis } from '../support/servers.mjs';
import { expectToRunAJob, whyNotReady } from './harness.js';

/** With no worker, no later commit writes the log for the enqueue. */
const NO_WORKER = { worker: { enabled: false } };

describeWith(['postgres', 'pgbouncer'], 'PostgreSQL that does not wait for its log by default', () => {
  let server;
  beforeAll(async () => {
    server = await startPostgres({ settings: { synchronous_commit: 'off' } });
  });

  /** Crashes the server as soon as `work` is done. As in a power cut, it loses the log that it had only in memory. */
  async function crashAfter(work) {
    await sql(server, 'CHECKPOINT');
    const logWriter = async () =>
      (await sql(server, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")).pid;
    const pid = await eventually(logWriter);
    process.kill(pid, 'SIGSTOP');
    await work().finally(() => process.kill(pid, 'SIGKILL'));
    await eventually(async () => (await logWriter()) !== pid);
  }

  async function inTransaction(jobs) {
    const transaction = new pg.Client(server.url);
    await transaction.connect();
    await transaction.query('BEGIN');
    await jobs.of(Work, { id: 'kept', transaction }).quick();
    await transaction.query('COMMIT');
    expect((await transaction.query('SHOW synchronous_commit')).rows).toEqual([{ synchronous_commit: 'off' }]);
    await transaction.end();
  }
  const alone = (jobs) => jobs.of(Work, { id: 'kept' }).quick();

  it.each([
    ['directly', false, alone],
    ['through PgBouncer', true, alone],
    ["in the app's transaction", false, inTransaction],
  ])('keeps a job that was enqueued %s through a crash', async (_, isPooled, enqueue) => {
    const { url } = isPooled ? await startPgbouncer(server.url) : server;
    const { jobs, queue } = await bootJobs({ url, ...NO_WORKER });
    await jobs.of(Work).quick();

    await crashAfter(() => enqueue(jobs));

    const stored = await sql(server, `SELECT count(*)::int FROM bullmq.job WHERE queue = '${queue}'`);
    expect(stored).toEqual({ count: 2 });
  });

  it('is refused when a table of the jobs is unlogged', async () => {
    await (await bootJobs({ url: server.url, schema: 'fast' })).jobs.of(Work).quick();
    await sql(server, 'ALTER TABLE fast.job_log SET UNLOGGED');

    const { url } = await bootJobs({ url: server.url, schema: 'fast' });

    await eventually(async () => expect(await whyNotReady(url)).toMatch(/job_log .*unlogged.*SET LOGGED/));
  });
});

describeWith('redis', 'Redis that evicts keys', () => {
  it.each(['allkeys-lru', 'volatile-lru'])('by %s takes no job until that is mended, and says why', async (policy) => {
    const server = await startRedis({ settings: { 'maxmemory-policy': policy } });
    const { url, jobs, reaches } = await bootJobs({ url: server.url });
    const cause = `maxmemory-policy is ${policy}`;

    await expect(jobs.of(Work).quick()).rejects.toThrow(cause);
    expect(await whyNotReady(url)).toContain(cause);
    await redis(server, 'CONFIG', 'SET', 'maxmemory-policy', 'noeviction');

    await eventually(() => jobs.of(Work, { id: 'after' }).quick());
    await reaches('after', 'succeeded');
    expect(await whyNotReady(url)).toBeUndefined();
  });

  it('only since the app has started shows in the gauge and the log', async () => {
    const server = await startRedis();
    const { metric, logs } = await expectToRunAJob(server.url);

    await redis(server, 'CONFIG', 'SET', 'maxmemory-policy', 'allkeys-lru');

    await eventually(async () => (await metric('resilience_jobs_store_up')) === 0);
    expect(logs.join()).toContain('maxmemory-policy is allkeys-lru');
  });
});

describe('the embedded store', () => {
  /** Notes the inode of each file and folder that is synced, which a rename leaves as it is. */
  function watchSyncs() {
    const inodes: number[] = [];
    const { fsyncSync } = fs;
    const spy = jest.spyOn(fs, 'fsyncSync').mockImplementation((descriptor) => {
      fsyncSync(descriptor);
      inodes.push(fs.fstatSync(descriptor).ino);
    });
    afterTest(() => spy.mockRestore());
    return { spy, inodes, countOf: (path) => inodes.filter((inode) => inode === fs.statSync(path).ino).length };
  }
  const filesIn = (folder) => fs.readdirSync(folder, { recursive: true }).map((name) => join(folder, String(name)));

  it('syncs its log before each enqueue resolves, and the folder of each new file of the log', async () => {
    const dataDir = withEmptyDatabase(tempFolder());
    const log = join(dataDir, 'pglite/pg_wal');
    const { app, jobs } = await bootJobs({ url: 'embedded', dataDir, ...NO_WORKER });
    const { countOf } = watchSyncs();
    const logSyncs = () => filesIn(log).reduce((sum, file) => sum + countOf(file), 0);

    for (let job = 0; job < 10; job++) {
      const before = logSyncs();
      await jobs.of(Work).quick();
      expect(logSyncs()).toBeGreaterThan(before);
    }
    await app.get(EmbeddedStore).query('SELECT pg_switch_wal()');
    await jobs.of(Work).quick();

    expect(countOf(log)).toBeGreaterThan(0);
  });

  it('fails an enqueue whose sync fails', async () => {
    const { jobs } = await bootJobs({ url: 'embedded', dataDir: withEmptyDatabase(tempFolder()), ...NO_WORKER });
    await jobs.of(Work).quick();
    const { spy } = watchSyncs();

    spy.mockImplementation(() => {
      throw Object.assign(new Error('i/o error'), { code: 'EIO' });
    });

    await expect(jobs.of(Work).quick()).rejects.toThrow('is unavailable');
  });

  it('syncs all that it creates, and the folders that lead there', async () => {
    const root = tempFolder();
    const dataDir = join(root, 'var/jobs');
    const { inodes } = watchSyncs();

    await bootJobs({ url: 'embedded', dataDir, ...NO_WORKER });

    const template = join(dataDir, 'pglite/base/1');
    const created = [root, join(root, 'var'), dataDir, join(dataDir, 'pglite'), template, ...filesIn(template)];
    expect(created.filter((path) => !inodes.includes(fs.statSync(path).ino))).toEqual([]);
  }, 120_000);
});
