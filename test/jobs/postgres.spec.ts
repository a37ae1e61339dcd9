import { afterAll, beforeAll, expect, it, jest } from '@jest/globals';
import pg from 'pg';
import { describeWith } from '../support/needs.js';
import { eventually, LONG_TEST_MS, LONG_WAIT_MS, startPostgres } from '../support/servers.mjs';
import { bootJobs, newQueue, Work } from './harness.js';

jest.setTimeout(LONG_TEST_MS);

describeWith('postgres', 'jobs in PostgreSQL', () => {
  let url;
  let pool;
  beforeAll(async () => {
    ({ url } = await startPostgres());
    pool = new pg.Pool({ connectionString: url, allowExitOnIdle: true }).on('error', () => {});
  });
  afterAll(() => pool.end());

  /** Stores a job, changes its row, and then starts a worker. */
  async function bootWithStored(change: string) {
    const producer = await bootJobs({ url, worker: { enabled: false } });
    await producer.jobs.of(Work, { id: 'stored' }).quick();
    await pool.query(`UPDATE bullmq.job SET ${change} WHERE queue = $1`, [producer.queue]);
    return bootJobs({ url, queue: producer.queue });
  }

  it('run once each when instances start together on an empty database and share a burst', async () => {
    const queue = newQueue();
    const apps = await Promise.all([1, 2].map(() => bootJobs({ url, queue })));

    await Promise.all(Array.from({ length: 1500 }, (_, index) => apps[index % 2].jobs.of(Work).quick(index)));

    await eventually(async () => (await apps[0].metric('resilience_jobs', 'state="succeeded"')) === 1500, LONG_WAIT_MS);
    const runs = apps.flatMap(({ work }) => work.runs.map(({ args }) => args[0]));
    expect([runs.length, new Set(runs).size]).toEqual([1500, 1500]);
    expect(apps.flatMap(({ logs }) => logs).filter((line) => line.startsWith('error'))).toEqual([]);
    // Four events a job were written.
    const { rows } = await pool.query('SELECT count(*)::int AS events FROM bullmq.event');
    expect(rows[0].events).toBeLessThan(2000);
  });

  it('need only the rights to use the schema once it is there, and keep the options of the URL', async () => {
    await (await bootJobs({ url })).jobs.get('any');
    await pool.query(`
      CREATE ROLE limited LOGIN PASSWORD 'p@ss word';
      GRANT USAGE ON SCHEMA bullmq TO limited;
      GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA bullmq TO limited;
      GRANT USAGE ON ALL SEQUENCES IN SCHEMA bullmq TO limited`);
    const limited = url.replace(/\/\/.*@/, '//limited:p%40ss%20word@');

    const { jobs, reaches } = await bootJobs({ url: `${limited}?options=-c%20application_name%3Dmine` });

    await reaches((await jobs.of(Work).quick()).id, 'succeeded');
    const { rows } = await pool.query("SELECT 1 FROM pg_stat_activity WHERE application_name = 'mine'");
    expect(rows).not.toEqual([]);
  });

  it('do not run again when saving a result meets a deadlock', async () => {
    const { jobs, work, queue, metric, logs } = await bootJobs({ url });
    await jobs.get('any');
    await pool.query(`
      CREATE SEQUENCE saves;
      CREATE FUNCTION public.deadlock() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF nextval('public.saves') IN (2, 5, 6) THEN RAISE deadlock_detected; END IF;
        RETURN NEW;
      END $$;
      CREATE TRIGGER deadlock BEFORE UPDATE ON bullmq.job FOR EACH ROW
        WHEN (NEW.queue = '${queue}' AND NEW.state = 'completed') EXECUTE FUNCTION public.deadlock()`);

    await Promise.all(Array.from({ length: 10 }, () => jobs.of(Work).quick()));

    await eventually(async () => (await metric('resilience_jobs', 'state="succeeded"')) === 10);
    expect(work.runs).toHaveLength(10);
    expect(logs.filter((line) => line.startsWith('error'))).toEqual([]);
  });

  it('go on without an error when a newer release adds a column under a running worker', async () => {
    const { jobs, work, metric, logs } = await bootJobs({ url });
    async function runUpTo(total: number) {
      await Promise.all(Array.from({ length: 100 }, () => jobs.of(Work).quick()));
      await eventually(async () => (await metric('resilience_jobs', 'state="succeeded"')) === total);
    }
    await runUpTo(100);

    await pool.query('ALTER TABLE bullmq.job ADD COLUMN newer text');
    await runUpTo(200);

    expect(work.runs).toHaveLength(200);
    expect(logs.filter((line) => line.startsWith('error'))).toEqual([]);
  });

  it('show store_up 0 at the first scrape of a refusal, also when they are too many to count each time', async () => {
    const { jobs, queue, metric } = await bootJobs({ url, worker: { enabled: false } });
    await jobs.get('any');
    await pool.query(
      `SELECT bullmq.add_job($1, 'job-' || n, '', '{}', '{}', 0, 0, 0, 1, NULL, NULL, NULL, NULL, NULL, false)
       FROM generate_series(1, 5001) n`,
      [queue],
    );
    await eventually(async () => (await metric('resilience_jobs', 'state="waiting"')) === 5001);

    await pool.query(`ALTER TABLE bullmq.meta ADD CHECK (queue <> '${queue}') NOT VALID`);

    expect(await metric('resilience_jobs_store_up')).toBe(0);
  });

  it('name a wrong password as the cause without showing it', async () => {
    const { jobs, logs } = await bootJobs({ url: url.replace(/:[^:/]+@/, ':wrong-secret@') });

    const error = await jobs
      .of(Work)
      .quick()
      .catch((thrown) => thrown);

    expect(error.message).toContain('password authentication failed');
    expect(error.message + logs.join()).not.toContain('wrong-secret');
  });

  it('are left alone when their format is newer', async () => {
    const data = { version: 9, type: 'Work.quick', packed: 'AAEC' };
    const { work, reaches, logs, queue } = await bootWithStored(`data = '${JSON.stringify(data)}'`);

    expect(await reaches('stored', 'delayed')).toMatchObject({ type: 'Work.quick', attempts: 0 });

    expect(work.runs).toEqual([]);
    expect(logs.join()).toContain('in format 9');
    expect((await pool.query('SELECT data FROM bullmq.job WHERE queue = $1', [queue])).rows).toEqual([{ data }]);
  });

  it('take no entry in their history from a worker that has lost them', async () => {
    const { jobs, work, queue, logs, failures } = await bootJobs({ url });
    work.behave = async () => {
      await pool.query("UPDATE bullmq.job SET lock_token = 'another' WHERE queue = $1", [queue]);
      throw new Error('late');
    };

    const { id } = await jobs.of(Work).quick();

    await eventually(() => logs.join().includes('lost its lease'));
    expect(await jobs.get(id)).toMatchObject({ state: 'running', attempts: 0, history: [] });
    expect(failures).toEqual([]);
  });

  it('are counted without keeping a scrape waiting when there are many', async () => {
    const { jobs, metric, queue } = await bootJobs({ url, worker: { enabled: false } });
    await jobs.of(Work).quick();
    await pool.query(
      `INSERT INTO bullmq.job (queue, id, seq, name, state, added_at_ms)
       SELECT $1, 'job-' || n, n, '', 'failed', 0 FROM generate_series(1, 6000) n`,
      [queue],
    );
    await eventually(async () => (await metric('resilience_jobs', 'state="failed"')) === 6000);

    await jobs.cancel(1);

    expect(await metric('resilience_jobs', 'state="failed"')).toBe(6000);
    await eventually(async () => (await metric('resilience_jobs', 'state="failed"')) === 5999);
  });
});
