import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, it } from '@jest/globals';
import { PermanentError } from 'nestjs-resilience-starter';
import { bootJobs, STORES, Work } from '../jobs/harness.js';
import { eventually } from '../support/servers.mjs';

const AGE = 'resilience_jobs_oldest_waiting_age_seconds';

// The embedded store runs the same statements as PostgreSQL.
for (const name of ['PostgreSQL', 'Redis'] as const) {
  STORES[name].describe(`the age of the backlog on ${name}`, () => {
    let url;
    beforeAll(async () => {
      ({ url } = await STORES[name].start());
    });

    /** One worker with one slot, which each job named "blocker" keeps until the test lets it go. */
    async function bootNarrow() {
      const app = await bootJobs({ url, worker: { concurrency: 1 } }, { config: { shutdown: { grace: 1 } } });
      const blockers: (() => void)[] = [];
      const behaveAs = (others) => {
        app.work.behave = (what) => (what === 'blocker' ? new Promise<void>((end) => blockers.push(end)) : others());
      };
      const block = (id?) => app.jobs.of(Work, { id }).quick('blocker');
      return { ...app, blockers, behaveAs, block };
    }

    /** The job fell due between the two times, so the gauge must lie between its ages by them, however slow we are. */
    async function expectDueBetween(metric, earliest, latest) {
      const atLeast = (Date.now() - latest) / 1000;
      const age = await metric(AGE);
      expect(age).toBeGreaterThanOrEqual(atLeast);
      expect(age).toBeLessThanOrEqual((Date.now() - earliest) / 1000);
    }

    it('counts from the requeue of a job that had failed', async () => {
      const { jobs, reaches, metric, behaveAs, block } = await bootNarrow();
      behaveAs(() => Promise.reject(new PermanentError('no')));
      const { id } = await jobs.of(Work).quick();
      await reaches(id, 'failed');
      await reaches((await block()).id, 'running');
      await sleep(500);

      const before = Date.now();
      await jobs.requeue(id);

      await expectDueBetween(metric, before, Date.now());
    });

    it('counts from the end of a backoff', async () => {
      const { jobs, reaches, metric, blockers, behaveAs, block } = await bootNarrow();
      let failedAt;
      behaveAs(async () => {
        await Promise.all([block('first'), sleep(500)]);
        await block('second');
        failedAt = Date.now();
        throw new Error('again');
      });
      const { id } = await jobs.of(Work).patient();
      await reaches('first', 'running');
      const [earliest, latest] = [failedAt + 300, Date.now() + 300];
      await sleep(400);

      // The second blocker is ahead in line, so the job is promoted and goes on waiting.
      await eventually(() => blockers.length === 1);
      blockers[0]();
      await reaches('second', 'running');

      expect(await jobs.get(id)).toMatchObject({ state: 'waiting' });
      await expectDueBetween(metric, earliest, latest);
    });

    it('is that of the job that has waited longest, and 0 while none is due', async () => {
      const { jobs, metric } = await bootJobs({ url, worker: { enabled: false } });
      await jobs.of(Work, { delay: '1h' }).quick();
      expect(await metric(AGE)).toBe(0);

      const before = Date.now();
      await jobs.of(Work).quick();
      const after = Date.now();
      await sleep(300);
      await jobs.of(Work).quick();

      await expectDueBetween(metric, before, after);
    });

    it('shows a job that is held up behind ones that fell due after it', async () => {
      const { jobs, reaches, metric, blockers, behaveAs, block } = await bootNarrow();
      behaveAs(() => {});
      await reaches((await block()).id, 'running');
      // Enqueued first and due last: PostgreSQL puts these at the head of the line.
      await Promise.all([1, 2].map(() => jobs.of(Work, { delay: 800 }).quick('blocker')));
      const before = Date.now();
      await block();
      await jobs.of(Work).quick();
      const after = Date.now();
      await sleep(800);

      blockers[0]();
      await eventually(() => blockers.length === 2);

      await expectDueBetween(metric, before, after);
    });
  });
}
