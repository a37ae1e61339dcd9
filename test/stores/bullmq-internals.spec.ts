// What jobs/bullmq/internals/ assumes of BullMQ, checked on BullMQ alone.
// A failure under "still has" means that an upgrade has moved something that we reach for.
// One under "still needs" means that BullMQ has mended a fault, and that the workaround in the named file can go.
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, it } from '@jest/globals';
import * as bullmq from 'bullmq';
import { Redis } from 'ioredis';
import pg from 'pg';
import { JOBS_CHANNEL } from '../../libs/resilience/src/jobs/bullmq/internals/sql-jobs.js';
import { sql } from '../faults/stores.mjs';
import { afterTest } from '../support/cleanup.js';
import { describeWith } from '../support/needs.js';
import { eventually, startPostgres, startRedis } from '../support/servers.mjs';

let queues = 0;

/** A queue and a worker that runs only when told to. */
async function openBare(connection, factory, options = {}, processor: any = async () => {}) {
  const name = `bare-${++queues}`;
  const queue: any = new bullmq.Queue(name, { connection }, factory);
  const worker: any = new bullmq.Worker(name, processor, { connection, autorun: false, ...options }, factory);
  worker.on('error', () => {});
  afterTest(() => Promise.all([queue.close(), worker.close(true)]));
  await worker.waitUntilReady();
  const claim = () => worker.getNextJob('token', { block: false });
  return { name, queue, worker, backend: worker.getBackend(), claim };
}

async function expectReclaimAtOnceAfterAGap({ queue, backend, claim }) {
  const { id } = await queue.add('job', {});
  await claim();
  await backend.moveStalledJobsToWait();
  await sleep(400);
  expect(await backend.moveStalledJobsToWait()).toEqual([id]);
}

const SHORT_LEASE = { lockDuration: 200, stalledInterval: 50 };

describeWith('postgres', 'BullMQ on PostgreSQL', () => {
  let server;
  let pool;
  const open = (options?, processor?) => openBare(pool, bullmq.createPostgresBackend, options, processor);
  const newPool = (url, options = {}) =>
    new pg.Pool({ connectionString: url, allowExitOnIdle: true, ...options }).setMaxListeners(0).on('error', () => {});

  async function migrateOn(database, schema?) {
    const client = await database.connect();
    return bullmq.runMigrations(client, schema).finally(() => client.release(true));
  }

  beforeAll(async () => {
    server = await startPostgres();
    pool = newPool(server.url, { options: '-c search_path=bullmq' });
    await migrateOn(pool);
  });

  it('still has the version of the schema that our statements were written for', () => {
    expect(bullmq.LATEST_SCHEMA_VERSION).toBe(13);
  });

  it('still has the channel on which we hear of jobs', async () => {
    const { backend } = await open();
    backend.query = async (text) => text;

    expect(await backend.run('listen_jobs')).toMatch(new RegExp(`^LISTEN ${JOBS_CHANNEL};`, 'm'));
  });

  it('still has the row that limits its checks for stalled jobs', async () => {
    const { name, backend } = await open();

    await backend.moveStalledJobsToWait();

    const { value } = await sql(
      server,
      `SELECT value FROM bullmq.meta WHERE queue = '${name}' AND field = 'stalled-check'`,
    );
    expect(Math.abs(value - Date.now())).toBeLessThan(30_000);
  });

  it("still needs sql-queues.ts: a lease is on the worker's clock", async () => {
    const { name, queue, claim } = await open({ lockDuration: 1000 });
    await queue.add('job', {});
    const trueNow = Date.now;
    afterTest(() => (Date.now = trueNow));
    Date.now = () => 5000;

    await claim();

    expect(await sql(server, `SELECT locked_until_ms::int AS until FROM bullmq.job WHERE queue = '${name}'`)).toEqual({
      until: 6000,
    });
  });

  it('still needs sql-queues.ts: a job that was put off comes back ahead of newer ones', async () => {
    const { queue, claim } = await open();
    await queue.add('older', {});
    await queue.add('newer', {});

    await (await claim()).moveToDelayed(Date.now(), 'token');

    expect((await claim()).name).toBe('older');
  });

  it('still needs lane-worker.ts: under its own worker a job runs again when saving its result fails once', async () => {
    let runs = 0;
    const { queue, worker, backend } = await open({}, async () => ++runs);
    const save = backend.moveToCompleted.bind(backend);
    const deadlock = Object.assign(new Error('deadlock detected'), { code: '40P01' });
    const failures = [deadlock];
    backend.moveToCompleted = (...args) => (failures.pop() ? Promise.reject(deadlock) : save(...args));
    const job = await queue.add('job', {}, { attempts: 2 });

    void worker.run();

    await eventually(() => job.isCompleted());
    expect(runs).toBe(2);
  });

  it('still needs reclaimTiming: the first check after an outage takes jobs from their workers', async () => {
    await expectReclaimAtOnceAfterAGap(await open(SHORT_LEASE));
  });

  it('still needs migration-script.ts: the owner of a prepared schema cannot migrate it', async () => {
    await sql(server, "CREATE ROLE owner LOGIN PASSWORD 'owner'", 'CREATE SCHEMA prepared AUTHORIZATION owner');
    const asOwner = newPool(server.url.replace(/\/\/.*@/, '//owner:owner@'));

    await expect(migrateOn(asOwner, 'prepared')).rejects.toMatchObject({ code: '42501' });
  });

  it('still needs migration-script.ts: under repeatable read, one of two that migrate together fails', async () => {
    const strict = newPool(server.url, { options: '-c default_transaction_isolation=repeatable\\ read' });
    const lock = [bullmq.MIGRATION_ADVISORY_LOCK_KEY, 'raced'];
    const holder = await pool.connect();
    await holder.query('SELECT pg_advisory_lock($1, hashtext($2))', lock);

    const outcomes = Promise.allSettled([1, 2].map(() => migrateOn(strict, 'raced')));
    await eventually(async () => (await holder.query('SELECT FROM pg_locks WHERE NOT granted')).rowCount === 2);
    holder.release(true);

    expect((await outcomes).map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
  });
});

describeWith('redis', 'BullMQ on Redis', () => {
  let client;
  const open = (options?) => openBare(client, undefined, options);
  beforeAll(async () => {
    const { url } = await startRedis();
    client = new Redis(url, { maxRetriesPerRequest: null, retryStrategy: () => null }).on('error', () => {});
  });

  it('still has the keys that our scripts read and write', async () => {
    const { name, queue, backend, claim } = await open({ stalledInterval: 600_000 });
    await queue.addBulk(['a', 'b', 'c'].map((jobId) => ({ name: 'job', data: {}, opts: { jobId } })));
    await queue.add('job', {}, { jobId: 'later', timestamp: Date.UTC(2100, 0), delay: 7 });
    const job = await claim();
    await backend.moveStalledJobsToWait();
    const key = (suffix) => `bull:${name}:${suffix}`;

    expect(await client.lindex(key('wait'), -1)).toBe('b');
    expect(await client.lrange(key('active'), 0, -1)).toEqual(['a']);
    expect(await client.get(key('a:lock'))).toBe('token');
    expect(await client.hget(key('a'), 'processedOn')).toBe(String(job.processedOn));
    expect(Math.floor((await client.zscore(key('delayed'), 'later')) / 4096)).toBe(Date.UTC(2100, 0) + 7);
    expect(await client.exists(key('stalled-check'), key('meta'), key('marker'))).toBe(3);
  });

  it('still needs redis-queues.ts: it refuses a result after the lease, though nobody else has the job', async () => {
    const { queue, claim } = await open(SHORT_LEASE);
    await queue.add('job', {});
    const job = await claim();
    await sleep(400);

    await expect(job.moveToCompleted('done', 'token', false)).rejects.toMatchObject({ code: -2 });
  });

  it('still needs redis-queues.ts: it forgets the delay of a job that has fallen due', async () => {
    const { queue, claim } = await open();
    const { id } = await queue.add('job', {});
    await (await claim()).moveToDelayed(Date.now() + 50, 'token');
    await queue.add('ahead', {});
    await sleep(100);

    await claim();

    expect(await queue.getJob(id)).toMatchObject({ delay: 0 });
  });

  it('still needs reclaimTiming: the first check after an outage takes jobs from their workers', async () => {
    await expectReclaimAtOnceAfterAGap(await open(SHORT_LEASE));
  });
});
