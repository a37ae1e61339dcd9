import { afterAll, beforeAll, expect, it } from '@jest/globals';
import pg from 'pg';
import { officeWith } from '../jobs/contract-lanes.js';
import { bootJobs, newQueue, STORES, Work } from '../jobs/harness.js';
import { eventually } from '../support/servers.mjs';

const numbers = (count: number) => Array.from({ length: count }, (_, n) => n);

for (const name of ['PostgreSQL', 'Redis'] as const) {
  STORES[name].describe(`jobs that come and go together on ${name}`, () => {
    let url;
    beforeAll(async () => {
      ({ url } = await STORES[name].start());
    });

    /** Runs a burst of jobs in a lane that has these of BullMQ's settings. */
    async function runLimited(settings: object, count: number, behave) {
      const { jobs, work, queue, reaches } = await bootJobs({ url });
      work.behave = behave;
      for (const [key, value] of Object.entries(settings)) {
        await (jobs as any).connection.use(({ metadata }) => metadata.set({ queue }, key, value));
      }
      await Promise.all(numbers(count).map((id) => jobs.of(Work, { id }).quick()));
      for (const id of numbers(count)) await reaches(id, 'succeeded');
    }

    it('keep to a limit on running jobs that was stored for their lane', async () => {
      let [running, most] = [0, 0];

      await runLimited({ concurrency: '2' }, 20, async () => {
        most = Math.max(most, ++running);
        await new Promise((resolve) => setTimeout(resolve, 20));
        running--;
      });

      expect(most).toBeLessThanOrEqual(2);
    });

    it('keep to a rate that was stored for their lane', async () => {
      const before = Date.now();
      const starts: number[] = [];

      await runLimited({ max: '2', duration: '700' }, 8, () => void starts.push(Date.now()));

      expect(starts.at(-1)! - before).toBeGreaterThanOrEqual(3 * 700);
    });

    it('make one job of each id that replicas add to different lanes, in any order', async () => {
      const [queue, ids] = [newQueue(), numbers(300)];
      const replicas: any[] = [];
      for (const Office of [undefined, 'reports', 'exports'].map((lane) => officeWith(lane))) {
        const { jobs } = await bootJobs({ url, queue, worker: { enabled: false } }, { providers: [Office] });
        replicas.push({ jobs, enqueue: (id) => jobs.of(Office, { id }).report('r') });
        await replicas.at(-1).enqueue('first');
      }
      await replicas[1].enqueue(undefined);
      await replicas[2].enqueue(undefined);

      await Promise.all(replicas.flatMap(({ enqueue }, n) => (n === 1 ? ids.toReversed() : ids).map(enqueue)));

      const { jobs } = replicas[0];
      const counts = ['default', 'reports', 'exports'].map(
        async (lane) => (await jobs.list({ lane, limit: 1000 })).jobs,
      );
      expect((await Promise.all(counts)).flat()).toHaveLength(303);

      await replicas[1].enqueue('moved');
      await jobs.cancel('moved');
      await replicas[2].enqueue('moved');
      expect((await jobs.list({ text: 'moved' })).jobs).toMatchObject([{ lane: 'exports' }]);
    });
  });
}

STORES.PostgreSQL.describe('the statements for many jobs', () => {
  let url;
  let pool;
  beforeAll(async () => {
    ({ url } = await STORES.PostgreSQL.start());
    pool = new pg.Pool({ connectionString: url, allowExitOnIdle: true }).on('error', () => {});
  });
  afterAll(() => pool.end());

  const count = async (rows: string) => (await pool.query(`SELECT count(*)::int FROM ${rows}`)).rows[0].count;

  /** Jobs 0 to 7 are running, and all return when `release` is called. */
  async function bootEightRunning() {
    const app = await bootJobs({ url, worker: { lease: '10m' } });
    let release;
    const released = new Promise((resolve) => (release = resolve));
    app.work.behave = (n) => released.then(() => n);
    await Promise.all(numbers(8).map((id) => app.jobs.of(Work, { id }).quick(id)));
    await eventually(() => app.work.runs.length === 8);
    return { ...app, release, isJob: (n) => `queue = '${app.queue}' AND id = 'job-${n}'` };
  }

  async function expectResults({ reaches, work }, ids: number[]) {
    for (const id of ids) expect(await reaches(id, 'succeeded')).toMatchObject({ result: id, attempts: 1 });
    expect(work.runs).toHaveLength(8);
  }

  it('store the successes of one moment in one transaction', async () => {
    const app = await bootEightRunning();

    app.release();

    await expectResults(app, numbers(8));
    expect(await count(`(SELECT DISTINCT xmin::text FROM bullmq.job WHERE queue = '${app.queue}') writes`)).toBe(1);
  });

  it('store the other successes when the row of one is locked, and one is no longer ours', async () => {
    const app = await bootEightRunning();
    await pool.query(`UPDATE bullmq.job SET lock_token = 'another' WHERE ${app.isJob(0)}`);
    const holder = await pool.connect();
    await holder.query(`BEGIN; SELECT FROM bullmq.job WHERE ${app.isJob(1)} FOR UPDATE`);

    app.release();

    await expectResults(app, numbers(8).slice(2)).finally(() => holder.release(true));
    await expectResults(app, [1]);
    expect(await app.jobs.get(0)).toMatchObject({ state: 'running' });
  });

  it('store the other successes when the database refuses one, and that one once it can', async () => {
    const app = await bootEightRunning();
    await pool.query(`ALTER TABLE bullmq.job ADD CONSTRAINT no CHECK (NOT (${app.isJob(0)} AND state = 'completed'))`);

    app.release();

    await expectResults(app, numbers(8).slice(1));
    await pool.query('ALTER TABLE bullmq.job DROP CONSTRAINT no');
    await expectResults(app, [0]);
  });

  it.each([undefined, 'reports'])('see a job that 0.2.0 adds to the lane %s after they have begun', async (lane) => {
    const [queue, Old, New] = [newQueue(), officeWith(lane), officeWith('exports')];
    const boot = (Office) => bootJobs({ url, queue, worker: { enabled: false } }, { providers: [Office] });
    const [old, { jobs }] = [await boot(Old), await boot(New)];
    await old.jobs.of(Old).report('any');
    await jobs.of(New).report('any');
    const holder = await pool.connect();
    await holder.query(`BEGIN; INSERT INTO bullmq.meta VALUES ('${queue}~notes-claims', 'job-a', 'exports')`);
    const held = Promise.all(['a', 'b'].map((id) => jobs.of(New, { id }).report(id)));
    await eventually(async () => (await count('pg_locks WHERE NOT granted')) > 0);

    // That release removes its claim as soon as it has added the job.
    await old.jobs.of(Old, { id: 'b' }).report('b');
    await pool.query(`DELETE FROM bullmq.meta WHERE queue = '${queue}~notes-claims'`);
    holder.release(true);
    await held;

    const copies = (id) => count(`bullmq.job WHERE split_part(queue, '~', 1) = '${queue}' AND id = 'job-${id}'`);
    expect([await copies('a'), await copies('b')]).toEqual([1, 1]);
  });

  it('follow an id to the lane that an open transaction is adding it to, and later forget that', async () => {
    const [queue, Reports, Exports] = [newQueue(), officeWith('reports'), officeWith('exports')];
    const boot = (Office, more = {}) =>
      bootJobs({ url, queue, worker: { enabled: false }, ...more }, { providers: [Office] });
    const [first, second] = [await boot(Reports), await boot(Exports)];
    await second.jobs.get('any');
    const transaction = await pool.connect();
    await transaction.query('BEGIN');
    await first.jobs.of(Reports, { id: 'one', delay: '1h', transaction }).report('first');

    const following = second.jobs.of(Exports, { id: 'one' }).report('second');
    await eventually(async () => (await count('pg_locks WHERE NOT granted')) > 0);
    await transaction.query('COMMIT').finally(() => transaction.release());
    await following;

    expect(await count(`bullmq.job WHERE starts_with(queue, '${queue}~')`)).toBe(1);
    const claims = () => count(`bullmq.meta WHERE queue = '${queue}~notes-claims'`);
    expect(await claims()).toBe(1);
    await boot(Reports, { worker: { enabled: true }, keepSucceeded: '1s' });
    await eventually(async () => (await claims()) === 0);
  });
});
