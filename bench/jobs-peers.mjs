// Our jobs beside graphile-worker's and pg-boss's, on one PostgreSQL. Those two need Node 22.
// Usage: node bench/jobs-peers.mjs
import 'reflect-metadata';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { closeServers, startPostgres } from '../test/support/servers.mjs';
import { median } from './median.mjs';

const CONCURRENCY = 25;
const ROUNDS = Number(process.env.ROUNDS ?? 3);
const ONE_BY_ONE = 1000;
const BACKLOG = 6000;
/** The first of the enqueues and of the jobs are not timed. */
const WARM_UP = 0.25;

/** Each gives a way to enqueue one job, to enqueue many, and to start a worker. */
const CONTENDERS = {
  async ours(url) {
    const { Module } = await import('@nestjs/common');
    const { NestFactory } = await import('@nestjs/core');
    const { ResilienceModule } = await import('nestjs-resilience-starter');
    const { Job, JobScheduler } = await import('nestjs-resilience-starter/jobs');
    let onJob;
    class Work {
      async run() {
        onJob();
      }
    }
    Job()(Work.prototype, 'run');
    function start(enabled) {
      const config = { jobs: { url, queue: 'bench', worker: { enabled, concurrency: CONCURRENCY } } };
      class AppModule {}
      Module({ imports: [ResilienceModule.forRoot({ config })], providers: [Work] })(AppModule);
      return NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
    }
    const producer = await start(false);
    const enqueue = (data) => producer.get(JobScheduler).of(Work).run(data);
    async function work(handler) {
      onJob = handler;
      await producer.close();
      await start(true);
    }
    return { enqueue, enqueueMany: (all) => Promise.all(all.map(enqueue)), work };
  },

  async 'graphile-worker'(connectionString) {
    const { Logger, makeWorkerUtils, run } = await import('graphile-worker');
    const options = { connectionString, logger: new Logger(() => () => {}) };
    const utils = await makeWorkerUtils(options);
    await utils.migrate();
    return {
      enqueue: (payload) => utils.addJob('run', payload),
      enqueueMany: (all) => utils.addJobs(all.map((payload) => ({ identifier: 'run', payload }))),
      work: (onJob) => run({ ...options, concurrency: CONCURRENCY, taskList: { run: async () => onJob() } }),
    };
  },

  async 'pg-boss, in batches'(url) {
    const { PgBoss } = await import('pg-boss');
    const boss = await new PgBoss(url).start();
    await boss.createQueue('run');
    // Its `work` waits half a second or more between batches.
    async function work(onJob) {
      for (;;) {
        const batch = await boss.fetch('run', { batchSize: CONCURRENCY });
        if (batch.length === 0) return;
        await boss.complete(
          'run',
          batch.map(({ id }) => id),
        );
        batch.forEach(onJob);
      }
    }
    return {
      enqueue: (data) => boss.send('run', data),
      enqueueMany: (all) =>
        boss.insert(
          'run',
          all.map((data) => ({ data })),
        ),
      work: async (onJob) => void work(onJob),
    };
  },
};

/** `tick` is called `total` times, and `rate` then has their number a second. */
function counter(total) {
  const { promise: rate, resolve } = Promise.withResolvers();
  let count = 0;
  let start;
  function tick() {
    if (++count === total * WARM_UP) start = performance.now();
    if (count === total) resolve((total * (1 - WARM_UP) * 1000) / (performance.now() - start));
  }
  return { tick, rate };
}

async function measure(name, url) {
  const { enqueue, enqueueMany, work } = await CONTENDERS[name](url);
  const enqueues = counter(ONE_BY_ONE);
  for (let n = 0; n < ONE_BY_ONE; n++) await enqueue({ n }).then(enqueues.tick);

  const batches = counter(BACKLOG / 500);
  for (let n = 0; n < BACKLOG; n += 500)
    await enqueueMany(Array.from({ length: 500 }, () => ({ n }))).then(batches.tick);

  const database = new pg.Pool({ connectionString: url });
  await database.query('VACUUM ANALYZE');
  const jobs = counter(BACKLOG);
  await work(jobs.tick);
  return {
    'enqueue, one by one': await enqueues.rate,
    'enqueue, 500 at once': (await batches.rate) * 500,
    drain: await jobs.rate,
  };
}

/** Each run has a process and a database to itself. */
async function inOwnProcess(name, url) {
  const child = fork(fileURLToPath(import.meta.url), [name, url], { timeout: 120_000, killSignal: 'SIGKILL' });
  const exit = once(child, 'exit');
  const [rates] = await Promise.race([once(child, 'message'), exit.then(() => [])]);
  child.kill('SIGKILL');
  await exit;
  if (!rates) throw new Error(`${name} did not finish`);
  return rates;
}

async function compare() {
  const { url } = await startPostgres();
  const server = new pg.Pool({ connectionString: url, max: 1 });
  const runs = Object.fromEntries(Object.keys(CONTENDERS).map((name) => [name, []]));
  for (let round = 0; round < ROUNDS; round++) {
    for (const name of Object.keys(runs)) {
      await server.query('CREATE DATABASE bench');
      runs[name].push(await inOwnProcess(name, new URL('bench', url).href));
      await server.query('DROP DATABASE bench WITH (FORCE)');
    }
  }
  await server.end();

  const typical = (name, what) => median(runs[name].map((rates) => rates[what]));
  const cell = (name, what) =>
    `${Math.round(typical(name, what))}/s; ours is ${(typical('ours', what) / typical(name, what)).toFixed(2)}`;
  const rowOf = (name) => Object.fromEntries(Object.keys(runs[name][0]).map((what) => [what, cell(name, what)]));
  console.log(`Empty jobs, ${CONCURRENCY} at once, on Node ${process.versions.node} (median of ${ROUNDS})`);
  console.table(Object.fromEntries(Object.keys(runs).map((name) => [name, rowOf(name)])));
}

if (Number.parseInt(process.versions.node) < 22) throw new Error('graphile-worker and pg-boss need Node 22 or later');
if (process.send) {
  process.on('disconnect', () => process.exit());
  process.send(await measure(...process.argv.slice(2)));
} else {
  await compare().finally(closeServers);
}
