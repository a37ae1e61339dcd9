import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { CircuitOpenError, PermanentError } from 'nestjs-resilience-starter';
import { Job } from 'nestjs-resilience-starter/jobs';
import { Shutdown } from '../../libs/resilience/src/lifecycle/shutdown.js';
import { eventually, LONG_TEST_MS, LONG_WAIT_MS } from '../support/servers.mjs';
import { describeAtMostOnce } from './contract-at-most-once.js';
import { describeDashboard } from './contract-dashboard.js';
import { describeLanes } from './contract-lanes.js';
import { describeOperations } from './contract-operations.js';
import { describeRecurringAndSteps } from './contract-recurring.js';
import { describeStore } from './contract-store.js';
import { bootJobs, failWith, STORES, untilAborted, Work } from './harness.js';

/** What every store promises. */
export function describeContract(name: keyof typeof STORES) {
  STORES[name].describe(`jobs on ${name}`, () => {
    let store;
    beforeAll(async () => {
      const { url, dataDir } = await STORES[name].start();
      store = { url, ...(dataDir && { dataDir }) };
    });
    const boot = (settings = {}, more = {}) => bootJobs({ ...store, ...settings }, more);

    describeStore(async () => ((await boot({ worker: { enabled: false } })).jobs as any).store);
    describeAtMostOnce(boot);
    describeLanes(boot);
    describeOperations(boot);
    describeDashboard(boot);
    describeRecurringAndSteps(boot);

    it('runs a job with the very arguments that it was given, and keeps its result', async () => {
      const { jobs, work } = await boot();
      const args = ['a\0b\ud800 é😀', { z: 1, a: [null, true, 1e21, 0.1], ['__proto__']: {} }, 'x'.repeat(250_000)];
      work.behave = () => ({ sent: true });

      const handle = await jobs.of(Work).quick(...args);

      expect(await handle.wait('20s')).toEqual({
        id: handle.id,
        type: 'Work.quick',
        name: 'Quick a\uFFFDb\uFFFD é😀',
        args,
        state: 'succeeded',
        attempts: 1,
        history: [],
        result: { sent: true },
      });
      expect(work.runs.map((run) => JSON.stringify(run.args))).toEqual([JSON.stringify(args)]);
    });

    it('makes one job of one id, whatever the id looks like, and refuses it to another method', async () => {
      const { jobs, work, reaches, failures } = await boot();
      const ids = [7, '0', 'a:b', 'wait', 'meta', '~0041', 'A', 'é/😀 %\0', '語'.repeat(256)];
      work.behave = failWith(new PermanentError('no'));

      for (const id of ids) {
        await jobs.of(Work, { id }).quick('first');
        await Promise.all([1, 2, 3].map(() => jobs.of(Work, { id }).quick('later')));
      }

      for (const id of ids) expect(await reaches(id, 'failed')).toMatchObject({ id: String(id), args: ['first'] });
      await eventually(() => expect(failures.map(({ id }) => id).sort()).toEqual(ids.map(String).sort()));
      expect(work.runs).toHaveLength(ids.length);
      await expect(jobs.of(Work, { id: 7 }).patient()).rejects.toThrow('"7" belongs to a Work.quick job');
    });

    it('holds a job until its time, and cancels only what has not run', async () => {
      const { jobs, work, reaches } = await boot();
      const start = Date.now();
      let finish;
      work.behave = (kind) => kind === 'long' && new Promise((resolve) => (finish = resolve));
      const later = await jobs.of(Work, { delay: '40d' }).quick('later');
      const soon = await jobs.of(Work, { at: new Date(start + 500) }).quick('soon');

      expect(await later.wait(50)).toMatchObject({ state: 'delayed' });
      await reaches(soon.id, 'succeeded');
      expect(work.runs[0].at).toBeGreaterThanOrEqual(start + 500);

      const long = await jobs.of(Work).quick('long');
      await eventually(() => finish !== undefined);
      expect(await jobs.get('x'.repeat(1e6))).toBeUndefined();
      const cancelled = await Promise.all([later.id, soon.id, long.id, 'none'].map((id) => jobs.cancel(id)));
      expect(cancelled).toEqual([true, false, false, false]);
      expect(await jobs.get(long.id)).toMatchObject({ state: 'running' });
      expect(await later.wait('1m')).toBeUndefined();
      finish();
    });

    it('backs off, fails once with one event, and gives all the retries back on a requeue', async () => {
      const { jobs, work, reaches, failures, logs } = await boot();
      const error = new Error('down for +15550100', { cause: new TypeError('socket') });
      work.behave = failWith(error);

      const { id } = await jobs.of(Work).patient('p');
      const failed = await reaches(id, 'failed');

      expect(work.runs[1].at - work.runs[0].at).toBeGreaterThanOrEqual(300);
      expect(work.runs[2].at - work.runs[1].at).toBeGreaterThanOrEqual(600);
      expect(failed.history).toEqual(
        ['retried', 'retried', 'failed'].map((outcome, index) => ({
          outcome,
          attempt: index + 1,
          at: expect.any(Date),
          error: 'Error: down for +15550100; caused by TypeError: socket',
        })),
      );
      await eventually(() => failures.length > 0);
      expect(failures).toEqual([{ type: 'job-failed', id, jobType: 'Work.patient', args: ['p'], error, attempts: 3 }]);
      expect(logs.join()).toContain(`error: Job Work.patient "${id}" failed on attempt 3`);
      expect(logs.join()).not.toContain('+15550100');

      work.behave = () => work.runs.length < 6 && failWith(error)();
      const requeued = await Promise.all([jobs.requeue(id), jobs.requeue(id), jobs.requeue('none')]);
      expect(requeued.filter(Boolean)).toHaveLength(1);
      const { history } = await reaches(id, 'succeeded');
      expect(work.runs.map(({ attempt }) => attempt)).toEqual([1, 2, 3, 1, 2, 3]);
      expect(history.map(({ attempt }) => attempt)).toEqual([1, 2, 3, 1, 2]);
      expect(failures).toHaveLength(1);
      expect(await jobs.requeue(id)).toBe(false);
    });

    it(
      'requeues every failed job once, even when they fail again at once',
      async () => {
        const { jobs, work, failures } = await boot();
        work.behave = failWith(new PermanentError('no'));
        await Promise.all(Array.from({ length: 130 }, (_, index) => jobs.of(Work).quick(index)));
        await eventually(() => failures.length === 130, LONG_WAIT_MS);

        expect(await jobs.requeueFailed()).toBe(130);

        await eventually(() => failures.length === 260, LONG_WAIT_MS);
        expect(new Set(failures.slice(130).map(({ id }) => id)).size).toBe(130);
      },
      LONG_TEST_MS,
    );

    it('spends no attempt behind an open circuit, and gives up in the end', async () => {
      const { jobs, work, reaches, failures } = await boot({ giveUpAfter: '2500ms' });
      const refusal = new Error('wrapped', { cause: new CircuitOpenError('sms', 1) });
      work.behave = failWith(refusal);

      const { id } = await jobs.of(Work).quick();
      const failed = await reaches(id, 'failed');

      expect(work.runs.length).toBeGreaterThan(1);
      expect(work.runs.every(({ attempt }) => attempt === 1)).toBe(true);
      expect(failed.history.map(({ outcome }) => outcome)).toEqual(['postponed', 'failed']);
      expect(failed.history[1].at - failed.history[0].at).toBeGreaterThanOrEqual(2500);

      work.behave = () => {
        work.behave = () => 'sent';
        throw refusal;
      };
      await jobs.requeue(id);
      expect(await reaches(id, 'succeeded')).toMatchObject({ attempts: 1 });
      expect(failures).toHaveLength(1);
    });

    it('runs a new job in its turn, though a backlog is postponed faster than it can be worked off', async () => {
      const { jobs, work, reaches } = await boot({ worker: { concurrency: 1 } });
      const backlog = 30;
      // A round of the backlog outlasts a postponement, so some of it is always due.
      work.behave = (kind) => kind === 'old' && sleep(50).then(failWith(new CircuitOpenError('sms', 1)));
      await Promise.all(Array.from({ length: backlog }, () => jobs.of(Work).quick('old')));
      await eventually(() => work.runs.length > backlog);

      const { id } = await jobs.of(Work).patient('new');
      const runsBefore = work.runs.length;

      await reaches(id, 'succeeded');
      const position = work.runs.findIndex(({ args }) => args[0] === 'new');
      expect(position - runsBefore).toBeLessThanOrEqual(backlog);
    });

    it('ends a job whatever its handler throws or returns', async () => {
      const { jobs, work, reaches } = await boot();
      const revoked = Proxy.revocable({}, {});
      revoked.revoke();
      const cycle: any = new Error('cycle');
      cycle.cause = cycle;
      const named = (name) => Object.assign(new Error('x'), { name });
      const thrown = [
        ...[undefined, null, 'text', 10n, Symbol('odd'), Object.create(null), Object.freeze({}), cycle, revoked.proxy],
        ...['a\0b', 'half \ud800', 'x'.repeat(5e6), 'bullmq:rateLimitExceeded'].map((message) => new Error(message)),
        ...['DelayedError', 'WaitingError', 'UnrecoverableError'].map(named),
      ];
      const returned = [10n, cycle, () => {}, 'x'.repeat(1e6), 'a\0\ud800'];
      work.behave = (kind, index) => (kind === 'throw' ? failWith(thrown[index])() : returned[index]);

      const throwing = await Promise.all(thrown.map((_, index) => jobs.of(Work).quick('throw', index)));
      const returning = await Promise.all(returned.map((_, index) => jobs.of(Work).quick('return', index)));

      for (const { id } of throwing) {
        const { history } = await reaches(id, 'failed');
        expect(history.map(({ error }) => error.length > 0 && error.length <= 1000)).toEqual([true, true, true]);
      }
      const results = await Promise.all(returning.map(async ({ id }) => (await reaches(id, 'succeeded')).result));
      expect(results).toEqual([undefined, undefined, undefined, undefined, 'a\0\ud800']);
    });

    it('keeps jobs through restarts, for an instance that works and knows them', async () => {
      @Injectable()
      class Older {
        @Job() async other() {}
      }
      const producer = await boot({ worker: { enabled: false } });
      const { queue } = producer;
      const { id } = await producer.jobs.of(Work).quick();
      await eventually(async () => (await producer.metric('resilience_jobs_oldest_waiting_age_seconds'))! > 0.3);
      expect(await producer.metric('resilience_jobs', 'state="waiting"')).toBe(1);
      await producer.app.close();

      const stranger = await boot();
      await stranger.reaches((await stranger.jobs.of(Work).quick('own')).id, 'succeeded');
      expect(await stranger.jobs.get(id)).toBeUndefined();
      expect(stranger.work.runs).toHaveLength(1);
      await stranger.app.close();

      const older = await boot({ queue }, { providers: [Older] });
      expect(await older.reaches(id, 'delayed')).toMatchObject({ attempts: 0, history: [] });
      expect(older.logs.join()).toContain('No @Job here runs type "Work.quick"');
      await older.app.close();

      const newer = await boot({ queue });
      expect(await newer.reaches(id, 'succeeded')).toMatchObject({ attempts: 1 });
    });

    it('shows a failed job in the gauge after a restart, and removes only jobs that succeeded', async () => {
      const first = await boot();
      for (const state of ['waiting', 'delayed', 'running', 'succeeded', 'failed']) {
        expect(await first.metric('resilience_jobs', `state="${state}"`)).toBe(0);
      }
      expect(await first.metric('resilience_jobs_exhausted_total', 'name="Work.quick"')).toBe(0);
      first.work.behave = (kind) => kind === 'bad' && failWith(new PermanentError('no'))();
      await first.jobs.of(Work, { id: 'good' }).quick('good');
      await first.jobs.of(Work, { id: 'bad' }).quick('bad');
      await eventually(async () => (await first.metric('resilience_jobs_exhausted_total', 'name="Work.quick"')) === 1);
      await first.reaches('good', 'succeeded');
      await first.app.close();

      const second = await boot({ queue: first.queue, keepSucceeded: '200ms' });
      await eventually(async () => (await second.jobs.get('good')) === undefined);
      await eventually(async () => expect(await second.metric('resilience_jobs', 'state="failed"')).toBe(1));
      await eventually(async () => expect(await second.metric('resilience_jobs_store_up')).toBe(1));
      expect(second.failures).toEqual([]);
    });

    it("starts no job once the app's onModuleDestroy has begun to close things", async () => {
      const hooks: any = {};
      const providers = [Work, { provide: 'hooks', useValue: hooks }];
      const { app, jobs, work } = await boot({}, { providers, config: { shutdown: { delay: '1s' } } });
      await (await jobs.of(Work).quick('early')).wait('20s');
      hooks.onModuleDestroy = async () => (await jobs.of(Work).quick('late')).wait('1s');
      await app.close();

      expect(work.runs.map(({ args }) => args[0])).toEqual(['early']);
    });

    it('lets running jobs finish at shutdown, and hands back those that outlast the grace', async () => {
      let late;
      const providers = [Work, { provide: 'hooks', useValue: { onModuleDestroy: () => late } }];
      const first = await boot({}, { providers, config: { shutdown: { grace: '1500ms' } } });
      let finish;
      let aborted!: Promise<unknown>;
      first.work.behave = (kind) =>
        kind === 'short' ? new Promise((resolve) => (finish = resolve)) : (aborted = untilAborted());
      await first.jobs.of(Work, { id: 'short' }).quick('short');
      await first.jobs.of(Work, { id: 'long' }).guarded('long');
      await eventually(() => first.work.runs.length === 2);

      // On a timer, which comes before the grace's own however slow the machine is.
      first.app.get(Shutdown).begun.addEventListener('abort', () => {
        late = first.jobs.of(Work, { id: 'late' }).quick('late');
        setTimeout(() => finish(), 100);
      });
      await first.app.close();

      expect(await aborted).toMatchObject({ message: 'The service is shutting down.' });
      expect(first.work.runs).toHaveLength(2);
      await expect(first.jobs.of(Work).quick()).rejects.toThrow('The app has shut down');
      const second = await boot({ queue: first.queue });
      for (const id of ['short', 'long', 'late']) {
        expect(await second.reaches(id, 'succeeded')).toMatchObject({ attempts: 1, history: [] });
      }
      expect(second.work.runs.map(({ args }) => String(args[0])).sort()).toEqual(['late', 'long']);
    });
  });
}
