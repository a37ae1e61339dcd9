import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { Job } from 'nestjs-resilience-starter/jobs';
import pg from 'pg';
import { describeWith } from '../support/needs.js';
import { eventually, startPostgres } from '../support/servers.mjs';
import { bootJobs, newQueue, Work } from './harness.js';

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
