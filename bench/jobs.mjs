// What durable jobs cost: beside bare BullMQ, with a full store, and over a long backlog.
// Usage: node bench/jobs.mjs [drain] [stored] [embedded] [backlog] [lanes]     (default: all but embedded)
import 'reflect-metadata';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { createPostgresBackend, Worker } from 'bullmq';
import pg from 'pg';
import { closeServers, eventually, startPostgres, startRedis } from '../test/support/servers.mjs';
import { median } from './median.mjs';

const CONCURRENCY = 25;
const DRAIN = { jobs: 6000, warmUp: 2000, rounds: 5 };
const [FEW, MANY] = [1000, 100_000];
const SLOW_JOBS = 10_000;
const BACKLOG = { first: 5000, last: Number(process.env.BACKLOG_JOBS ?? 25_000) };

const round = (value) => Number(value.toFixed(2));

async function startApp(jobs, onJob) {
  const { ResilienceModule } = await import('nestjs-resilience-starter');
  const { EmbeddedStore, Job, JobScheduler } = await import('nestjs-resilience-starter/jobs');
  class Work {
    async run() {
      onJob();
    }

    async slow() {
      await sleep(1000);
    }
  }
  Job()(Work.prototype, 'run');
  if (jobs.queues) Job({ queue: 'slow' })(Work.prototype, 'slow');
  const config = { jobs: { queue: 'bench', worker: { concurrency: CONCURRENCY }, ...jobs } };
  class AppModule {}
  Module({ imports: [ResilienceModule.forRoot({ config })], providers: [Work] })(AppModule);
  const app = await NestFactory.create(AppModule, { logger: ['error'] });
  await app.listen(0, '127.0.0.1');
  const scheduler = app.get(JobScheduler);
  await scheduler.get('ready');
  return { app, store: app.get(EmbeddedStore), enqueue: (method = 'run') => scheduler.of(Work)[method]() };
}

/** Rows as an enqueue writes them, `states` in turn, without the minutes that enqueueing so many would take. */
async function fill(database, count, states) {
  await database.query('TRUNCATE bullmq.job, bullmq.event CASCADE');
  await database.query(
    `INSERT INTO bullmq.job (queue, id, seq, name, state, data, opts, added_at_ms, process_at_ms, finished_at_ms)
     SELECT 'bench', 'job-' || gen_random_uuid(), nextval('bullmq.job_seq'), 'Work.run', state::bullmq.job_state,
            '{"version":1,"type":"Work.run","args":"[]"}', '{"attempts":2147483647,"backoff":{"type":"resilience"}}', $3,
            CASE WHEN state = 'delayed' THEN $3::bigint + 86400000 END,
            CASE WHEN state IN ('completed', 'failed') THEN $3::bigint END
     FROM (SELECT ($2::text[])[n % cardinality($2::text[]) + 1] AS state FROM generate_series(1, $1) n) states`,
    [count, states, Date.now()],
  );
  await database.query('VACUUM ANALYZE');
}

/** Each worker has a process to itself, so that bare BullMQ does not pay for our AsyncLocalStorage. */
async function inWorkerProcess(options) {
  const child = fork(fileURLToPath(import.meta.url), ['worker', JSON.stringify(options)], {
    execArgv: ['--expose-gc'],
  });
  const exit = once(child, 'exit');
  const [result] = await Promise.race([
    once(child, 'message'),
    exit.then(() => Promise.reject(new Error('The worker died'))),
  ]);
  child.kill();
  await exit;
  return result;
}

/** Reports the rate between two jobs, and the heap at each. */
async function worker({ bare, url, first, last, weigh }) {
  const marks = [];
  let done = 0;
  const onJob = () => {
    if (++done !== first && done !== last) return;
    if (weigh) globalThis.gc();
    const { user, system } = process.cpuUsage();
    marks.push({ at: performance.now(), cpu: user + system, heap: process.memoryUsage().heapUsed / 2 ** 20 });
    if (done < last) return;
    process.send({
      rate: ((last - first) / (marks[1].at - marks[0].at)) * 1000,
      cpu: (marks[1].cpu - marks[0].cpu) / (last - first),
      heap: marks.map(({ heap }) => round(heap)),
    });
  };
  process.on('disconnect', () => process.exit());
  if (!bare) return startApp({ url }, onJob);
  return new Worker('bench', async () => onJob(), { connection: url, concurrency: CONCURRENCY }, createPostgresBackend);
}

async function drain(url, database) {
  const rates = { bare: [], ours: [] };
  const cpus = { bare: [], ours: [] };
  for (let turn = 0; turn < DRAIN.rounds; turn++) {
    for (const name of turn % 2 ? ['ours', 'bare'] : ['bare', 'ours']) {
      await fill(database, DRAIN.jobs, ['waiting']);
      const options = { bare: name === 'bare', url, first: DRAIN.warmUp, last: DRAIN.jobs };
      const { rate, cpu } = await inWorkerProcess(options);
      rates[name].push(rate);
      cpus[name].push(cpu);
    }
  }
  const ratios = rates.ours.map((rate, turn) => round(rate / rates.bare[turn]));
  console.log(`\nDraining no-op jobs on PostgreSQL, ${CONCURRENCY} at once (median of ${DRAIN.rounds})`);
  console.log(`  bare BullMQ ${Math.round(median(rates.bare))}/s, ours ${Math.round(median(rates.ours))}/s`);
  console.log(
    `  the worker's CPU time a job: bare ${Math.round(median(cpus.bare))} µs, ours ${Math.round(median(cpus.ours))} µs`,
  );
  console.log(`  ratio ${median(ratios)} (target: 0.9 or more); each round: ${ratios.join(', ')}`);
}

async function stored(title, jobs, database) {
  let started;
  const { app, store, enqueue } = await startApp(jobs, () => started?.(performance.now()));
  const metrics = `${await app.getUrl()}/metrics`;
  async function sample() {
    const pickedUp = new Promise((resolve) => (started = resolve));
    const start = performance.now();
    await enqueue();
    const enqueued = performance.now() - start;
    const picked = (await pickedUp) - start;
    await sleep(5);
    const scrapeStart = performance.now();
    await (await fetch(metrics)).text();
    return [enqueued, picked, performance.now() - scrapeStart];
  }
  const table = {};
  // The first pass only warms the process up.
  for (const count of [FEW, FEW, MANY]) {
    await fill(store ?? database, count, ['completed', 'completed', 'completed', 'delayed', 'failed']);
    const samples = [];
    while (samples.length < 150) samples.push(await sample());
    const [enqueued, picked, scraped] = [0, 1, 2].map((column) => round(median(samples.map((row) => row[column]))));
    table[`${count} stored`] = { enqueue: enqueued, 'enqueue to start': picked, scrape: scraped };
  }
  await app.close();
  console.log(`\n${title}, median ms`);
  console.table(table);
}

async function embedded() {
  const dataDir = mkdtempSync(join(tmpdir(), 'jobs-bench-'));
  await stored('The embedded store', { url: 'embedded', dataDir }).finally(() => rmSync(dataDir, { recursive: true }));
}

async function lanes(url) {
  const dataDir = mkdtempSync(join(tmpdir(), 'jobs-bench-'));
  const stores = {
    PostgreSQL: { url },
    Redis: { url: (await startRedis()).url },
    embedded: { url: 'embedded', dataDir },
  };
  const table = {};
  for (const [name, store] of Object.entries(stores)) {
    let started;
    const jobs = { ...store, queue: 'lanes', queues: { slow: { concurrency: 10 } } };
    const { app, enqueue } = await startApp(jobs, () => started(performance.now()));
    await Promise.all(Array.from({ length: SLOW_JOBS }, () => enqueue('slow')));

    const waits = [];
    while (waits.length < 150) {
      const pickedUp = new Promise((resolve) => (started = resolve));
      const start = performance.now();
      await enqueue();
      waits.push((await pickedUp) - start);
      await sleep(20);
    }
    table[name] = { median: round(median(waits)), longest: round(Math.max(...waits)) };
    await app.close();
  }
  rmSync(dataDir, { recursive: true });
  console.log(`\nEnqueue to start, behind ${SLOW_JOBS} slow jobs in another lane, ms (target: 100 at most)`);
  console.table(table);
}

async function backlog(url, database) {
  const count = async (rows) => (await database.query(`SELECT count(*)::int FROM bullmq.${rows}`)).rows[0].count;
  const succeeded = () => count("job WHERE state = 'completed'");
  await fill(database, MANY, ['waiting']);
  const { rate, heap } = await inWorkerProcess({ url, ...BACKLOG, weigh: true });
  console.log(`\nWith a backlog of ${MANY} on PostgreSQL: ${Math.round(rate)} jobs/s`);
  console.log(`  the worker's heap: ${heap[0]} MB after ${BACKLOG.first} jobs, ${heap[1]} MB after ${BACKLOG.last}`);
  console.log(`  BullMQ's events kept: ${await count('event')}`);

  await database.query("DELETE FROM bullmq.job WHERE state <> 'completed'");
  const [before, start] = [await succeeded(), performance.now()];
  const { app } = await startApp({ url, keepSucceeded: '1s' }, () => {});
  await eventually(async () => (await succeeded()) === 0, 60_000);
  console.log(
    `  ${before} succeeded jobs past keep-succeeded were gone in ${round((performance.now() - start) / 1000)} s`,
  );
  await app.close();
}

if (process.argv[2] === 'worker') {
  await worker(JSON.parse(process.argv[3]));
} else {
  const parts = { drain, stored: (url, database) => stored('PostgreSQL', { url }, database), embedded, backlog, lanes };
  const chosen = process.argv.length > 2 ? process.argv.slice(2) : ['drain', 'stored', 'backlog', 'lanes'];
  if (!chosen.every((name) => name in parts)) throw new Error(`Choose from ${Object.keys(parts).join(', ')}`);
  const { url } = await startPostgres();
  const database = new pg.Pool({ connectionString: url, max: 1 }).on('error', () => {});
  try {
    await (await startApp({ url }, () => {})).app.close();
    for (const name of chosen) await parts[name](url, database);
  } finally {
    await database.end();
    await closeServers();
  }
}
