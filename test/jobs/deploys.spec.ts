import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, it } from '@jest/globals';
import { Recurring } from 'nestjs-resilience-starter/jobs';
import pg from 'pg';
import { eventually } from '../support/servers.mjs';
import { apiOf } from './contract-dashboard.js';
import { officeWith } from './contract-lanes.js';
import { bootJobs, newQueue, STORES, untilAborted, Work } from './harness.js';

function ledgerWith(every: number, ticks: number[]) {
  class Ledger {
    @Recurring({ every, overlap: 'allow' })
    async settle(tick: string) {
      ticks.push(Date.parse(tick));
    }
  }
  return Ledger;
}

for (const name of ['PostgreSQL', 'Redis'] as const) {
  STORES[name].describe(`two versions of an app on ${name}`, () => {
    let url;
    beforeAll(async () => {
      ({ url } = await STORES[name].start());
    });
    const boot = (queue, provider, settings = {}) => bootJobs({ url, queue, ...settings }, { providers: [provider] });

    it('make one job of an id that they add to different lanes at once', async () => {
      const [queue, runs] = [newQueue(), [] as string[]];
      const versions = [undefined, 'reports', 'exports'].map((lane) => officeWith(lane, (id) => void runs.push(id)));
      const apps: any[] = [];
      for (const Office of versions) apps.push({ Office, ...(await boot(queue, Office)) });
      await eventually(async () => (await apps[0].metric('resilience_jobs_paused', '/exports')) === 0);
      const ids = Array.from({ length: 60 }, (_, n) => `r${n}`);

      for (const id of ids) await Promise.all(apps.map(({ jobs, Office }) => jobs.of(Office, { id }).report(id)));

      const count = (lane, state) => apps[0].metric('resilience_jobs', `name="${queue}${lane}"`, `state="${state}"`);
      const total = async (state) =>
        (await count('', state)) + (await count('/reports', state)) + (await count('/exports', state));
      await eventually(() => runs.length >= ids.length);
      await eventually(async () => (await total('waiting')) + (await total('running')) === 0);
      expect(runs.sort()).toEqual(ids.sort());
    });

    it("follow the newer one's timing, and stop when it turns the schedule off", async () => {
      const [queue, ticks] = [newQueue(), [] as number[]];
      await boot(queue, ledgerWith(170, ticks));
      await eventually(() => ticks.length > 0);

      const newer = await boot(queue, ledgerWith(230, ticks));
      await eventually(() => ticks.some((tick) => tick % 170 !== 0));
      const changedAt = ticks.find((tick) => tick % 170 !== 0)!;
      await eventually(() => Math.max(...ticks) >= changedAt + 4 * 230);
      expect(ticks.filter((tick) => tick > changedAt && tick % 230 !== 0)).toEqual([]);

      const lateSeconds = () => newer.metric('resilience_jobs_schedule_late_seconds');
      await eventually(async () => (await lateSeconds()) !== undefined);
      await boot(queue, ledgerWith(230, ticks), { recurring: { 'Ledger.settle': { enabled: false } } });
      await eventually(async () => (await lateSeconds()) === undefined);
      const offAt = Date.now();
      await sleep(700);
      expect(Math.max(...ticks)).toBeLessThanOrEqual(offAt);
    });

    it('stop a removed schedule with its last replica, and tell of its run that was still queued', async () => {
      const [queue, ticks] = [newQueue(), [] as number[]];
      const dashboard = { enabled: true, access: 'local' };
      const old = await boot(queue, ledgerWith(100, ticks), { dashboard });
      await apiOf(old.url).post('lanes/default/pause');
      await eventually(async () => (await old.metric('resilience_jobs', 'state="waiting"'))! > 0);
      await old.app.close();

      const newer = await boot(queue, Work, { dashboard });
      await apiOf(newer.url).post('lanes/default/resume');

      await eventually(() => newer.logs.join().includes('No @Job here runs type "Ledger.settle"'));
      await eventually(async () => {
        const { jobs } = await newer.jobs.list({ state: 'delayed' });
        expect(jobs).toContainEqual(expect.objectContaining({ type: 'Ledger.settle' }));
      });
    });

    it('abort a job that the other runs', async () => {
      const queue = newQueue();
      const [runner, other] = [await boot(queue, Work), await boot(queue, Work, { worker: { enabled: false } })];
      runner.work.behave = () => untilAborted().then((reason) => Promise.reject(reason));
      await other.jobs.of(Work, { id: 'long' }).guarded();
      await eventually(() => runner.work.runs.length === 1);

      expect(await other.jobs.abort('long')).toBe(true);

      expect((await other.reaches('long', 'failed')).history).toMatchObject([
        { error: expect.stringContaining('Aborted') },
      ]);
    });

    if (name !== 'PostgreSQL') return;

    it("wait for one another's open transaction before they add its id to another lane", async () => {
      const [queue, runs] = [newQueue(), [] as string[]];
      const [One, Other] = ['reports', 'exports'].map((lane) => officeWith(lane, (id) => void runs.push(id)));
      const [one, other] = [await boot(queue, One), await boot(queue, Other)];
      await eventually(async () => (await one.metric('resilience_jobs_paused', '/exports')) === 0);
      const transaction = new pg.Client(url);
      await transaction.connect();

      await transaction.query('BEGIN');
      await one.jobs.of(One, { id: 'r1', transaction }).report('first');
      const second = other.jobs.of(Other, { id: 'r1' }).report('second');
      await eventually(async () => (await transaction.query('SELECT FROM pg_locks WHERE NOT granted')).rowCount === 1);
      await transaction.query('COMMIT');
      await transaction.end();

      await (await second).wait('20s');
      expect(runs).toEqual(['first']);
    });
  });
}
