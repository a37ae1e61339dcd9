// What jobs on PostgreSQL cost in bulk: a store of a million beside one of 100,000, and a thousand enqueues at once.
// Usage: node bench/jobs-size.mjs [million] [together]     (default: both)
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { createPostgresBackend, Queue } from 'bullmq';
import { ResilienceModule } from 'nestjs-resilience-starter';
import { Job, JobScheduler } from 'nestjs-resilience-starter/jobs';
import pg from 'pg';
import { closeServers, eventually, startPostgres } from '../test/support/servers.mjs';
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

async function startApp(url, settings) {
  const config = { jobs: { url, queue: 'bench', ...settings } };
  class AppModule {}
  Module({ imports: [ResilienceModule.forRoot({ config })], providers: [Work] })(AppModule);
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

async function million(url, server) {
  const [few, many] = [await measure(url, server, FEW), await measure(url, server, MANY)];
  const rowOf = (name) => ({
    [`ms with ${FEW}`]: round(few[name]),
    [`ms with ${MANY}`]: round(many[name]),
    'rate (target: 0.5 or more)': round(few[name] / many[name]),
    ...(name.startsWith('list') && { 'gets (target: under 50)': round(many[name] / many.get) }),
  });
  console.table(Object.fromEntries(Object.keys(few).map((name) => [name, rowOf(name)])));
}

async function together(url) {
  const { app, jobs } = await startApp(url, { worker: { enabled: false } });
  const queue = new Queue('bare', { connection: url }, createPostgresBackend);
  const numbers = Array.from({ length: 1000 }, (_, n) => n);
  const ratios = [];
  for (let turn = 0; turn < 15; turn++) {
    const idOf = (n) => `order-${turn}-${n}`;
    const bulk = numbers.map((n) => ({ name: 'run', data: { n }, opts: { jobId: idOf(n) } }));
    const bare = await timed(() => queue.addBulk(bulk));
    const ours = await timed(() => Promise.all(numbers.map((n) => jobs.of(Work, { id: idOf(n) }).run(n))));
    ratios.push(bare / ours);
  }
  console.log(
    `1,000 enqueues begun together, against addBulk: ${round(median(ratios.slice(4)))} (target: 0.7 or more)`,
  );
  await Promise.all([queue.close(), app.close()]);
}

const parts = { million, together };
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts);
if (!chosen.every((name) => name in parts)) throw new Error(`Choose from ${Object.keys(parts).join(', ')}`);
const { url } = await startPostgres();
const server = new pg.Pool({ connectionString: url, max: 1 }).on('error', () => {});
try {
  for (const name of chosen) await parts[name](url, server);
} finally {
  await server.end();
  await closeServers();
}
