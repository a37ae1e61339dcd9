// What jobs on PostgreSQL cost in bulk: a store of a million beside one of 100,000, and enqueues with ids.
// These are parts of jobs.mjs.
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { createPostgresBackend, Queue } from 'bullmq';
import { ResilienceModule } from 'nestjs-resilience-starter';
import { Job, JobScheduler } from 'nestjs-resilience-starter/jobs';
import pg from 'pg';
import { eventually } from '../test/support/servers.mjs';
import { median } from './median.mjs';

const [FEW, MANY] = [100_000, Number(process.env.STORED_JOBS ?? 1_000_000)];
const TYPES = 10;
const DAY = 86_400_000;

const round = (value) => Number(value.toPrecision(3));

let onJob = () => {};
class Work {
  async run() {
    onJob();
  }
}
Job()(Work.prototype, 'run');

class Reports {
  async run() {}
}
Job({ queue: 'reports' })(Reports.prototype, 'run');

async function startApp(url, settings, providers = [Work]) {
  const config = { jobs: { url, queue: 'bench', ...settings } };
  class AppModule {}
  Module({ imports: [ResilienceModule.forRoot({ config })], providers })(AppModule);
  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  const jobs = app.get(JobScheduler);
  await jobs.get('ready');
  return { app, jobs };
}

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function typical(work, times = 100) {
  const samples = [];
  while (samples.length < times) samples.push(await timed(() => work(samples.length)));
  return median(samples);
}

/** Of ten jobs, seven have succeeded, one has failed, and two fell due together. Nothing analyses the table. */
async function fill(database, count) {
  await database.query('ALTER TABLE bullmq.job SET (autovacuum_enabled = false)');
  await database.query(
    `INSERT INTO bullmq.job (queue, id, seq, name, state, data, failed_reason, added_at_ms, process_at_ms, finished_at_ms)
     SELECT 'bench', 'job-order-' || n, nextval('bullmq.job_seq'), type, state::bullmq.job_state,
       jsonb_build_object('version', 1, 'type', type, 'args', '["customer-' || n || '"]'),
       CASE WHEN state = 'failed' THEN 'Error: down' END,
       $2::bigint + n, $2::bigint + $1, CASE WHEN state <> 'delayed' THEN $2::bigint + n END
     FROM generate_series(1, $1::int) n, LATERAL (
       SELECT CASE WHEN n % 10 < 7 THEN 'completed' WHEN n % 10 = 7 THEN 'failed' ELSE 'delayed' END AS state,
         CASE WHEN n % 10 > 7 THEN 'Work.run' WHEN n < 100 THEN 'Rare.run' ELSE 'Type' || n / 10 % ${TYPES} END AS type
     ) kind`,
    [count, Date.now() - DAY],
  );
}

/** Milliseconds for each operation. */
async function measure(serverUrl, server, count) {
  await server.query(`CREATE DATABASE jobs${count}`);
  const url = new URL(`jobs${count}`, serverUrl).href;
  const database = new pg.Pool({ connectionString: url, max: 1 });
  const { app, jobs } = await startApp(url, { worker: { enabled: false } });
  await fill(database, count);

  const later = (id, replace) => jobs.of(Work, { id, delay: '1h', replace }).run();
  await typical((n) => Promise.all([jobs.get(`order-${n}`), jobs.list({ limit: 5 })]), 200);
  const times = {
    get: await typical((n) => jobs.get(`order-${1 + n * 997}`)),
    enqueue: await typical((n) => later(`new-${n}`)),
    replace: await typical((n) => later(`new-${n}`, true)),
    cancel: await typical((n) => jobs.cancel(`new-${n}`)),
    list: await typical(() => jobs.list(), 20),
    'list by state': await typical(() => jobs.list({ state: 'failed' }), 20),
    'list by a rare type': await typical(() => jobs.list({ type: 'Rare.run' }), 20),
    'list by id': await typical((n) => jobs.list({ text: `order-${1 + n * 997}` }), 20),
    'search, for each 1,000 stored': (await timed(() => jobs.list({ text: 'customer-0' }))) / (count / 1000),
  };
  let requeued;
  const requeueMs = await timed(async () => (requeued = await jobs.requeueFailed({ type: 'Type3' })));
  times['requeueFailed, for each job'] = requeueMs / requeued;
  await app.close();
  await database.query("DELETE FROM bullmq.job WHERE state = 'waiting'");

  let worker;
  times['first start of the due fifth'] = await timed(async () => {
    const started = new Promise((resolve) => (onJob = resolve));
    worker = await startApp(url, { keepSucceeded: 2 * DAY });
    await started;
  });
  await worker.app.close();

  await database.query("INSERT INTO bullmq.meta VALUES ('bench', 'paused', '1')");
  const oldest = "SELECT min(finished_at_ms) AS at FROM bullmq.job WHERE queue = 'bench' AND state = 'completed'";
  const oldestEnd = async () => Number((await database.query(oldest)).rows[0].at);
  const goal = (await oldestEnd()) + FEW / 2;
  const sweepMs = await timed(async () => {
    worker = await startApp(url, { keepSucceeded: '1h' });
    await eventually(async () => (await oldestEnd()) > goal, 120_000);
  });
  times['clean-up, for each 1,000'] = sweepMs / ((0.7 * FEW) / 2 / 1000);
  await worker.app.close();
  await database.end();
  return times;
}

export async function million(url, server) {
  const [few, many] = [await measure(url, server, FEW), await measure(url, server, MANY)];
  const rowOf = (name) => ({
    [`ms with ${FEW}`]: round(few[name]),
    [`ms with ${MANY}`]: round(many[name]),
    'rate (target: 0.5 or more)': round(few[name] / many[name]),
    ...(name.startsWith('list') && { 'gets (target: under 50)': round(many[name] / many.get) }),
  });
  console.table(Object.fromEntries(Object.keys(few).map((name) => [name, rowOf(name)])));
}

export async function ids(url) {
  const bare = new Queue('bare', { connection: url }, createPostgresBackend);
  const numbers = Array.from({ length: 1000 }, (_, n) => n);
  // The first enqueue to a second lane gives the service its lanes.
  const cases = { 'one lane': Work, 'a second lane': Reports, 'the default lane of two': Work };
  const { app, jobs } = await startApp(url, { queue: 'ids', worker: { enabled: false } }, [Work, Reports]);
  let lastId = 0;
  const newId = () => `order-${++lastId}`;

  const table = {};
  for (const [name, provider] of Object.entries(cases)) {
    const enqueue = (id) => jobs.of(provider, { id }).run(lastId);
    const [plain, withId, ratios] = [[], [], []];
    while (plain.length < 2000) {
      plain.push(await timed(() => enqueue()));
      withId.push(await timed(() => enqueue(newId())));
    }
    while (ratios.length < 15) {
      const bulk = numbers.map((n) => ({ name: 'run', data: { n }, opts: { jobId: newId() } }));
      const bulkMs = await timed(() => bare.addBulk(bulk));
      ratios.push(bulkMs / (await timed(() => Promise.all(numbers.map(() => enqueue(newId()))))));
    }
    table[name] = {
      'ms with no id': round(median(plain)),
      'ms with an id': round(median(withId)),
      'its rate (target: 0.9)': round(median(plain) / median(withId)),
      '1,000 together, against addBulk (target: 0.7)': round(median(ratios.slice(4))),
    };
  }
  console.log('\nEnqueues with an id, on PostgreSQL');
  console.table(table);
  await Promise.all([bare.close(), app.close()]);
}
