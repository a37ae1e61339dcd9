// What durable jobs cost: beside bare BullMQ, with a full store, and over a long backlog.
// Usage: node bench/jobs.mjs [drain] [stored] [embedded] [backlog] [lanes] [effects] [ids] [million]     (default: all but embedded)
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
const DRAIN = { warmUpMs: 2000, settleMs: 30, turnMs: 200, turnsARound: 10, rounds: 5 };
const [FEW, MANY] = [1000, 100_000];
const EFFECT_SAMPLES = 1000;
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
async function forkWorker(options) {
  const child = fork(fileURLToPath(import.meta.url), ['worker', JSON.stringify(options)], {
    execArgv: ['--expose-gc'],
  });
  const exit = once(child, 'exit');
  // A suspended worker would not notice that we are gone.
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);

  async function answer() {
    const died = exit.then(() => Promise.reject(new Error('The worker died')));
    const [message] = await Promise.race([once(child, 'message'), died]);
    return message;
  }
  await answer();

  return {
    suspend: () => child.kill('SIGSTOP'),
    resume: () => child.kill('SIGCONT'),
    read(request = {}) {
      child.send(request);
      return answer();
    },
    async end() {
      kill();
      await exit;
    },
  };
}

/** Runs jobs, and answers each message with how far it is. */
async function runWorker({ bare, url }) {
  let done = 0;
  const onJob = () => ++done;
  process.on('disconnect', () => process.exit());
  process.on('message', ({ collectGarbage }) => {
    if (collectGarbage) globalThis.gc();
    const { user, system } = process.cpuUsage();
    const heap = round(process.memoryUsage().heapUsed / 2 ** 20);
    process.send({ done, at: performance.now(), cpu: user + system, heap });
  });

  const options = { connection: url, concurrency: CONCURRENCY };
  if (bare) await new Worker('bench', async () => void onJob(), options, createPostgresBackend).waitUntilReady();
  else await startApp({ url }, onJob);
  process.send('ready');
}

/** A warm worker that is suspended, with a backlog in a database of its own. */
async function prepareToDrain(name, serverUrl, server) {
  await server.query(`CREATE DATABASE ${name}`);
  const url = new URL(name, serverUrl).href;
  await (await startApp({ url }, () => {})).app.close();
  const database = new pg.Pool({ connectionString: url, max: 1 });
  await fill(database, MANY, ['waiting']);
  await database.end();

  const worker = await forkWorker({ bare: name === 'bare', url });
  await sleep(DRAIN.warmUpMs);
  worker.suspend();
  return worker;
}

async function takeTurn(worker, total) {
  worker.resume();
  await sleep(DRAIN.settleMs);
  const before = await worker.read();
  await sleep(DRAIN.turnMs);
  const after = await worker.read();
  worker.suspend();
  await sleep(DRAIN.settleMs);

  if (after.done === MANY) throw new Error('The backlog is too short for this machine');
  total.jobs += after.done - before.done;
  total.ms += after.at - before.at;
  total.cpu += after.cpu - before.cpu;
}

/** The two take short turns, since a machine's speed drifts by more than they differ. */
async function drain(url, server) {
  const workers = { bare: await prepareToDrain('bare', url, server), ours: await prepareToDrain('ours', url, server) };
  const rounds = [];
  while (rounds.length < DRAIN.rounds) {
    const totals = { bare: { jobs: 0, ms: 0, cpu: 0 }, ours: { jobs: 0, ms: 0, cpu: 0 } };
    for (let turn = 0; turn < DRAIN.turnsARound; turn++) {
      await takeTurn(workers.bare, totals.bare);
      await takeTurn(workers.ours, totals.ours);
    }
    rounds.push(totals);
  }
  await Promise.all([workers.bare.end(), workers.ours.end()]);

  const rateOf = ({ jobs, ms }) => (jobs / ms) * 1000;
  const cpuOf = ({ jobs, cpu }) => cpu / jobs;
  const typical = (name, figureOf) => Math.round(median(rounds.map((totals) => figureOf(totals[name]))));
  const ratios = rounds.map(({ bare, ours }) => round(rateOf(ours) / rateOf(bare)));
  console.log(`\nDraining no-op jobs on PostgreSQL, ${CONCURRENCY} at once (median of ${DRAIN.rounds})`);
  console.log(`  bare BullMQ ${typical('bare', rateOf)}/s, ours ${typical('ours', rateOf)}/s`);
  console.log(`  the worker's CPU time a job: bare ${typical('bare', cpuOf)} µs, ours ${typical('ours', cpuOf)} µs`);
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

/** What the safe ways to write a job cost, each taking turns with the plain way. */
async function effects(url) {
  const { ResilienceModule } = await import('nestjs-resilience-starter');
  const { Job, JobScheduler, step } = await import('nestjs-resilience-starter/jobs');

  async function compare(plain, safe) {
    const times = [[], []];
    for (let turn = 0; turn < 2 * EFFECT_SAMPLES; turn++) {
      const start = performance.now();
      await [plain, safe][turn % 2](`name-${turn}`);
      times[turn % 2].push(performance.now() - start);
    }
    return times.map(median);
  }

  class Work {
    steps() {
      return compare(
        (name) => step(name, () => 1),
        (name) => step(name, () => 1, { idempotent: false }),
      );
    }
  }
  Job()(Work.prototype, 'steps');

  const table = {};
  const { url: redisUrl } = await startRedis({ settings: { appendonly: 'yes', appendfsync: 'always' } });
  for (const [name, store] of Object.entries({ PostgreSQL: url, 'Redis, appendfsync always': redisUrl })) {
    class AppModule {}
    const resilience = ResilienceModule.forRoot({ config: { jobs: { url: store, queue: 'effects' } } });
    Module({ imports: [resilience], providers: [Work] })(AppModule);
    const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
    const enqueue = (options) => app.get(JobScheduler).of(Work, options).steps();

    const [plainStep, markedStep] = (await (await enqueue()).wait('1m')).result;
    const [noId, withId] = await compare(
      () => enqueue({ delay: '1d' }),
      (id) => enqueue({ id, delay: '1d' }),
    );
    table[name] = {
      'a step': round(plainStep),
      'a marked step': round(markedStep),
      ratio: round(markedStep / plainStep),
      'an enqueue': round(noId),
      'with an id': round(withId),
      'its rate (target: 0.9)': round(noId / withId),
    };
    await app.close();
  }
  console.log("\nThe cost of an effect's note, and of an id, median ms");
  console.table(table);
}

async function backlog(url, database) {
  const count = async (rows) => (await database.query(`SELECT count(*)::int FROM bullmq.${rows}`)).rows[0].count;
  const succeeded = () => count("job WHERE state = 'completed'");
  await fill(database, MANY, ['waiting']);
  const worker = await forkWorker({ url });
  async function weighAfter(jobs) {
    while ((await worker.read()).done < jobs) await sleep(100);
    return worker.read({ collectGarbage: true });
  }
  const first = await weighAfter(BACKLOG.first);
  const last = await weighAfter(BACKLOG.last);
  await worker.end();

  const rate = ((last.done - first.done) / (last.at - first.at)) * 1000;
  console.log(`\nWith a backlog of ${MANY} on PostgreSQL: ${Math.round(rate)} jobs/s`);
  console.log(`  the worker's heap: ${first.heap} MB after ${first.done} jobs, ${last.heap} MB after ${last.done}`);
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
  await runWorker(JSON.parse(process.argv[3]));
} else {
  const parts = {
    drain,
    stored: (url, database) => stored('PostgreSQL', { url }, database),
    embedded,
    backlog,
    lanes,
    effects,
    ...(await import('./jobs-size.mjs')),
  };
  const chosen =
    process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts).filter((name) => name !== 'embedded');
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
