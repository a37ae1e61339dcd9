import { setImmediate } from 'node:timers/promises';
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { PermanentError } from 'nestjs-resilience-starter';
import { Job } from 'nestjs-resilience-starter/jobs';
import pg from 'pg';
import { Redis } from 'ioredis';
import { afterTest } from '../support/cleanup.js';
import { describeWith } from '../support/needs.js';
import { eventually, startPostgres, startRedis } from '../support/servers.mjs';
import { doubtfulCharge } from './contract-operations.js';
import { bootJobs, failWith, newQueue, Work } from './harness.js';

async function pagesWith(jobs, text: string, cursor?: string): Promise<string[][]> {
  const page = await jobs.list({ text, cursor });
  return [page.jobs.map(({ id }) => id), ...(page.cursor ? await pagesWith(jobs, text, page.cursor) : [])];
}

describeWith('postgres', 'many jobs in PostgreSQL', () => {
  let url;
  let pool;
  beforeAll(async () => {
    ({ url } = await startPostgres());
    pool = new pg.Pool({ connectionString: url, allowExitOnIdle: true }).on('error', () => {});
  });
  afterAll(() => pool.end());

  const count = async (rows: string) => (await pool.query(`SELECT count(*)::int FROM ${rows}`)).rows[0].count;

  /** Rows as an enqueue writes them, all of one moment. */
  async function fill(state: string, jobs: number) {
    const queue = newQueue();
    await (await bootJobs({ url, queue, worker: { enabled: false } })).jobs.get('any');
    await pool.query(
      `INSERT INTO bullmq.job (queue, id, seq, name, state, data, added_at_ms, process_at_ms, finished_at_ms)
       SELECT $1, 'job-' || n, nextval('bullmq.job_seq'), '', $2, '{"version":1,"type":"Work.quick","args":"[]"}', $4, $4, $4
       FROM generate_series(1, $3) n`,
      [queue, state, jobs, Date.now() - 1000],
    );
    return queue;
  }

  it('that fall due together are promoted a few at a time, so the first starts at once', async () => {
    const queue = await fill('delayed', 5000);
    const delayed = () => count(`bullmq.job WHERE queue = '${queue}' AND state = 'delayed'`);
    const seen: number[] = [];
    class Counting {
      @Job({ type: 'Work.quick' })
      async run() {
        seen.push(await delayed());
      }
    }

    await bootJobs({ url, queue, worker: { concurrency: 1 } }, { providers: [Counting] });

    await eventually(() => seen.includes(0));
    expect(seen[0]).toBeGreaterThan(4000);
    expect(seen.length).toBeLessThan(100);
  });

  it('that are delayed are not all read by a worker that looks for one, with stale statistics', async () => {
    const { jobs, queue } = await bootJobs({ url, schema: 'stale', worker: { enabled: false } });
    await jobs.get('any');
    await pool.query(`
      ALTER TABLE stale.job SET (autovacuum_enabled = false);
      INSERT INTO stale.job (queue, id, seq, name, state, added_at_ms, process_at_ms)
      SELECT '${queue}', 'job-' || n, n, '', 'delayed', 0, ${Date.now() + 3_600_000} FROM generate_series(1, 20000) n`);
    const worker = await bootJobs({ url: `${url}?application_name=stale`, schema: 'stale', queue });

    await worker.reaches((await jobs.of(Work).quick()).id, 'succeeded');

    // A session has reported what it read by the time that it has ended.
    await worker.app.close();
    await eventually(async () => (await count("pg_stat_activity WHERE application_name = 'stale'")) === 0);
    const index = "pg_stat_all_indexes WHERE indexrelid = 'stale.job_delayed_idx'::regclass AND idx_scan > 0";
    const { rows } = await eventually(async () => {
      const result = await pool.query(`SELECT idx_tup_read::int AS read FROM ${index}`);
      return result.rows.length > 0 && result;
    });
    expect(rows[0].read).toBeLessThan(20_000);
  });

  it('that are claimed together, and block the event loop, leave it a turn between them to renew leases', async () => {
    const { jobs, work } = await bootJobs({ url });
    let turns = 0;
    const turnsAtStart: number[] = [];
    work.behave = () => {
      turnsAtStart.push(turns);
      void setImmediate().then(() => turns++);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60);
    };

    await Promise.all(Array.from({ length: 12 }, () => jobs.of(Work).quick()));
    await eventually(() => work.runs.length === 12);

    expect(turnsAtStart).toEqual([...turnsAtStart.keys()]);
  });

  it('are claimed with no wait for a due one that is locked, since replicas would deadlock on those', async () => {
    const queue = await fill('delayed', 2);
    const transaction = await pool.connect();
    afterTest(() => transaction.release(true));
    await transaction.query('BEGIN');
    await transaction.query("SELECT FROM bullmq.job WHERE queue = $1 AND id = 'job-1' FOR UPDATE", [queue]);
    const { jobs, reaches } = await bootJobs({ url, queue });

    await reaches('2', 'succeeded');
    await reaches((await jobs.of(Work).quick()).id, 'succeeded');
    expect(await jobs.get('1')).toMatchObject({ state: 'delayed' });
    await transaction.query('COMMIT');
    await reaches('1', 'succeeded');
  });

  it('that are enqueued together take one transaction, and one that is refused fails alone', async () => {
    const { jobs, queue } = await bootJobs({ url, worker: { enabled: false } });
    const enqueue = (texts) => Promise.allSettled(texts.map((text) => jobs.of(Work).quick(text)));
    await enqueue(Array.from({ length: 300 }, () => 'fine'));
    expect(await count(`(SELECT DISTINCT xmin::text FROM bullmq.job WHERE queue = '${queue}') writes`)).toBe(1);

    await pool.query("ALTER TABLE bullmq.job ADD CHECK (name <> 'Quick refused') NOT VALID");
    const outcomes = await enqueue(['one', 'refused', 'two']);

    expect(outcomes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
    expect(await count(`bullmq.job WHERE queue = '${queue}'`)).toBe(302);
  });

  it("that another caller enqueues in the same turn do not wait for one's open transaction", async () => {
    const { jobs } = await bootJobs({ url, worker: { enabled: false } });
    const transaction = await pool.connect();
    afterTest(() => transaction.release(true));
    await transaction.query('BEGIN');
    await jobs.of(Work, { id: 'held', transaction }).quick();

    const [held, free] = ['held', 'free'].map((id) => setImmediate().then(() => jobs.of(Work, { id }).quick()));
    held.catch(() => {});

    expect(await free).toMatchObject({ id: 'free' });
  });

  it('are searched and requeued in slices, with the index and without', async () => {
    const queue = await fill('failed', 5200);
    const boot = () => bootJobs({ url, queue, migrate: false, worker: { enabled: false } });
    const expected = ['5117', '4117', '3117', '2117', ...[9, 8, 7, 6, 5, 4, 3, 2, 1, 0].map((n) => `117${n}`), '1117'];
    const indexed = await boot();
    expect(await pagesWith(indexed.jobs, '117')).toEqual([['117'], expected]);

    await pool.query('DROP INDEX bullmq.job_search_idx');
    const plain = await boot();
    expect(await pagesWith(plain.jobs, '117')).toEqual([['117'], expected]);
    expect(await pagesWith(plain.jobs, 'é')).toEqual([[]]);
    await pool.query(/CREATE INDEX .*/.exec(plain.logs.join('\n'))![0]);

    expect(await plain.jobs.requeueFailed()).toBe(5200);
    expect(plain.logs.filter((line) => line.includes('CREATE INDEX'))).toHaveLength(1);
  });

  it('of a service that was renamed show as unclaimable', async () => {
    const old = await fill('waiting', 3);
    await pool.query("INSERT INTO bullmq.meta VALUES ($1, 'stalled-check', $2)", [old, Date.now() - 600_000]);
    const { metric } = await bootJobs({ url });
    const unclaimable = () => metric('resilience_jobs_unclaimable', `name="${old}"`);
    await eventually(async () => (await unclaimable()) > 0);
    expect(await unclaimable()).toBe(3);
  });

  it('in twenty lanes take no more connections than in one, and each lane hears of its jobs', async () => {
    class Lanes {}
    const lanes = Array.from({ length: 20 }, (_, index) => `lane${index}`);
    for (const lane of lanes) {
      Lanes.prototype[lane] = async () => {};
      Job({ queue: lane })(Lanes.prototype, lane, Object.getOwnPropertyDescriptor(Lanes.prototype, lane)!);
    }
    const { jobs, reaches } = await bootJobs({ url: `${url}?application_name=lanes` }, { providers: [Lanes, Work] });

    for (const lane of lanes) await reaches((await jobs.of(Lanes)[lane]()).id, 'succeeded');

    expect(await count("pg_stat_activity WHERE application_name = 'lanes'")).toBeLessThanOrEqual(11);
  });
});

describeWith('redis', 'many jobs in Redis', () => {
  it('wake the other replicas when a delayed one has filled a worker that was waiting for more', async () => {
    const { url } = await startRedis();
    const redis = new Redis(url);
    afterTest(() => redis.disconnect());
    const { jobs, work, queue } = await bootJobs({ url, worker: { concurrency: 1 } });
    let finish;
    work.behave = () => new Promise((resolve) => (finish = resolve));

    await jobs.of(Work, { delay: '1s' }).quick();
    await eventually(() => finish !== undefined);

    // A claim leaves this marker for the next worker, which then looks for what else is due.
    const readMarker = () => redis.zscore(`bull:${queue}:marker`, '0');
    await eventually(async () => expect(await readMarker()).toBe('0')).finally(finish);
  });

  it('are searched and counted in slices, and show as unclaimable once their service is renamed', async () => {
    const { url } = await startRedis();
    const { app, jobs, work, failures, metric, queue } = await bootJobs({ url });
    work.behave = (n) => (n % 400 === 0 ? doubtfulCharge() : failWith(new PermanentError('No'))());
    const numbers = Array.from({ length: 1100 }, (_, n) => n);
    const at = new Date(Date.now() + 3_600_000);
    await Promise.all(numbers.map((n) => jobs.of(Work, { id: `failed-${n}` }).quick(n)));
    await Promise.all(numbers.map((n) => jobs.of(Work, { id: `delayed-${n}`, at }).quick(n)));
    await eventually(() => failures.length === numbers.length);
    const list = async (options) => (await jobs.list(options)).jobs.map(({ id }) => id);

    expect(await list({ state: 'failed', limit: 2 })).toEqual(['failed-1099', 'failed-1098']);
    expect(await list({ text: '-0' })).toEqual(['delayed-0', 'failed-0']);
    const longer = [9, 8, 7, 6, 5, 4, 3, 2, 1, 0].map((n) => `failed-77${n}`);
    expect(await pagesWith(jobs, 'failed-77')).toEqual([['failed-77'], longer]);
    expect(await list({ uncertain: true })).toEqual(['failed-800', 'failed-400', 'failed-0']);
    await eventually(async () => (await metric('resilience_jobs_uncertain')) === 3);

    await app.close();
    const redis = new Redis(url);
    await redis.hset(`bull:${queue}:meta`, 'resilience-checked-at', Date.now() - 600_000);
    redis.disconnect();
    const renamed = await bootJobs({ url });
    await eventually(async () => (await renamed.metric('resilience_jobs_unclaimable', `name="${queue}"`)) === 1100);
  });
});
