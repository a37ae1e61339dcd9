import { describe, expect, it } from '@jest/globals';
import { currentAttempt, PermanentError } from 'nestjs-resilience-starter';
import { step } from 'nestjs-resilience-starter/jobs';
import { eventually } from '../support/servers.mjs';
import { officeWith } from './contract-lanes.js';
import { failWith, untilAborted, Work } from './harness.js';

const idsOf = ({ jobs }) => jobs.map(({ id }) => id);
const timedOut = () => Object.assign(new Error('No answer'), { code: 'ETIMEDOUT' });

/** A step that ends in doubt. */
export const doubtfulCharge = () => step('charge', failWith(timedOut()), { idempotent: false });

/** What the person on call does, on every store and on `TestJobScheduler`. */
export function describeOperations(boot) {
  describe('list', () => {
    it('gives the last enqueued first, across states, types and lanes, and filters by each', async () => {
      const Office = officeWith('reports');
      const { jobs, work, reaches } = await boot({}, { providers: [Work, Office] });
      work.behave = (how) => (how === 'doubt' ? doubtfulCharge() : how && failWith(new PermanentError('No'))());
      await jobs.of(Work, { id: 'done' }).quick();
      await jobs.of(Work, { id: 'broken' }).quick('break');
      await jobs.of(Work, { id: 'unsure' }).patient('doubt');
      await reaches('done', 'succeeded');
      for (const id of ['broken', 'unsure']) await reaches(id, 'failed');
      await jobs.of(Office, { id: 'tomorrow', delay: '24h' }).report('a');
      await jobs.of(Work, { id: 'soon', delay: '1h' }).quick();
      const list = async (filter) => idsOf(await jobs.list(filter));

      expect(await list({})).toEqual(['soon', 'tomorrow', 'unsure', 'broken', 'done']);
      expect(await list({ state: 'delayed' })).toEqual(['soon', 'tomorrow']);
      expect(await list({ type: 'Work.quick' })).toEqual(['soon', 'broken', 'done']);
      expect(await list({ lane: 'reports' })).toEqual(['tomorrow']);
      expect(await list({ uncertain: true })).toEqual(['unsure']);
      expect([await list({ lane: 'none' }), await list({ type: 'Work' })]).toEqual([[], []]);
      expect(await jobs.list({ state: 'failed', uncertain: false })).toEqual({
        cursor: undefined,
        jobs: [
          {
            id: 'broken',
            type: 'Work.quick',
            name: 'Quick break',
            lane: 'default',
            args: ['break'],
            state: 'failed',
            attempts: 1,
            enqueuedAt: expect.any(Date),
            error: 'PermanentError: No',
            uncertain: false,
            aborted: false,
          },
        ],
      });
    });

    it('finds text as it was written, in any case, and takes none of it for a pattern', async () => {
      const { jobs } = await boot();
      await jobs.of(Work, { id: 'Order/17', delay: '1h' }).patient();
      await jobs.of(Work, { id: 'b', delay: '1h' }).patient({ name: 'Émile "Иван" O\'Neil', share: '50%' });
      await jobs.of(Work, { id: 'c', delay: '1h' }).quick('named');
      const found = { 'order/1': ['Order/17'], émile: ['b'], '"иван" o\'': ['b'], иван: ['b'], '%': ['b'] };
      const alsoFound = { 'quick named': ['c'], _: [], 'job-': [], '002f': [], version: [], '\\d': [] };

      for (const [text, ids] of Object.entries({ ...found, ...alsoFound })) {
        expect([text, idsOf(await jobs.list({ text }))]).toEqual([text, ids]);
      }
    });

    it('pages through each job once, while jobs come and go', async () => {
      const { jobs } = await boot();
      const ids = Array.from({ length: 40 }, (_, index) => `${(index * 7) % 40}`);
      for (const [index, id] of ids.entries()) {
        await jobs
          .of(Work, { id, delay: 3_600_000 + Number(id) * 1000 })
          [index % 3 ? 'quick' : 'patient'](index % 13 ? 'hay' : 'pin');
      }

      async function pages(options, between = async (_page) => {}) {
        const seen: string[] = [];
        let cursor;
        do {
          const page = await jobs.list({ ...options, cursor });
          seen.push(...idsOf(page));
          await between(page);
          ({ cursor } = page);
        } while (cursor);
        return seen;
      }

      expect(await pages({ text: 'pin', limit: 1 })).toEqual([39, 26, 13, 0].map((index) => ids[index]));
      const churn = async (page) => {
        await jobs.cancel(page.jobs.at(-1).id);
        await jobs.of(Work, { delay: '1h' }).quick();
      };
      expect(await pages({ limit: 8 }, churn)).toEqual(ids.toReversed());
    });

    it('gives the job whose id is the text first, and each other match once', async () => {
      const { jobs } = await boot();
      for (const id of ['order-10', 'order-1', 'other', 'order-11', 'order-12']) {
        await jobs.of(Work, { id, delay: '1h' })[id === 'order-1' ? 'patient' : 'quick']();
      }
      const others = ['order-12', 'order-11', 'order-10'];

      for (const limit of [1, 2, 3, 4, 5]) {
        const pages: string[][] = [];
        let cursor;
        do {
          const page = await jobs.list({ text: 'order-1', limit, cursor });
          pages.push(idsOf(page));
          ({ cursor } = page);
        } while (cursor);
        expect([pages.length, pages.flat()]).toEqual([Math.ceil(4 / limit), ['order-1', ...others]]);
      }
      expect(idsOf(await jobs.list({ text: 'order-1', type: 'Work.quick' }))).toEqual(others);
    });

    it('names what is wrong with a filter', async () => {
      const { jobs } = await boot();
      await expect(jobs.list({ state: 'active' })).rejects.toThrow('state must be one of waiting');
      await expect(jobs.list({ limit: 1001 })).rejects.toThrow('from 1 to 1000');
      await expect(jobs.list({ cursor: 'page2' })).rejects.toThrow('the cursor of the page before');
      await expect(jobs.list({ text: 'a\0' })).rejects.toThrow('no NUL');
      await expect(jobs.requeueFailed({ typ: 'x' })).rejects.toThrow('typ is not an option');
    });
  });

  it('gives each of the enqueues that are begun together its own result, and keeps their order', async () => {
    const Office = officeWith('reports');
    const { jobs } = await boot({}, { providers: [Work, Office] });
    const later = (id?) => jobs.of(Work, { id, delay: '1h' });
    await later('taken').patient();

    const first = [
      later('z').quick(1),
      later('z').quick(2),
      later('taken').quick(),
      later().quick('\0"😀'),
      later('a').quick(),
    ];
    const outcomes = (await Promise.allSettled(first)).map(({ status }) => status);
    const reports = (id?) => jobs.of(Office, { id, delay: '1h' }).report('r');
    const second = await Promise.allSettled([reports(), reports(), reports('z')]);

    expect(outcomes).toEqual(['fulfilled', 'fulfilled', 'rejected', 'fulfilled', 'fulfilled']);
    expect(second.map(({ status }) => status)).toEqual(['fulfilled', 'fulfilled', 'rejected']);
    expect((await jobs.list()).jobs.map(({ args }) => args)).toEqual([['r'], ['r'], [], ['\0"😀'], [1], []]);
  });

  it('requeues the failed jobs that match, never an uncertain one, and notes who did', async () => {
    const { jobs, work, reaches, logs } = await boot();
    work.behave = (who) => (who === 'ann doubts' ? doubtfulCharge() : failWith(new PermanentError('No'))());
    const ids = ['ann', 'bob', 'ann doubts'];
    for (const id of ids) await jobs.of(Work, { id }).quick(id);
    for (const id of ids) await reaches(id, 'failed');
    work.behave = () => 'sent';

    expect(await jobs.requeueFailed({ uncertain: true })).toBe(0);
    expect(await jobs.requeueFailed({ state: 'delayed' })).toBe(0);
    expect(await jobs.requeueFailed({ text: 'ann', by: 'night shift' })).toBe(1);

    const { history } = await reaches('ann', 'succeeded');
    expect(history).toMatchObject([{ outcome: 'failed' }, { outcome: 'requeued', by: 'night shift' }]);
    expect(idsOf(await jobs.list({ state: 'failed' }))).toEqual(['ann doubts', 'bob']);
    await jobs.resolve('ann doubts', { result: 1, by: 'finance' });
    await jobs.cancel('bob', { by: 'two\nlines' });
    expect((await jobs.get('ann doubts')).history.at(-1)).toMatchObject({ outcome: 'resolved', by: 'finance' });
    expect(logs.filter((line) => line.includes(', by '))).toEqual([
      'log: requeue of 1 failed job(s), by "night shift"',
      'log: resolve of job "ann doubts", by "finance"',
      'log: cancel of job "bob", by "two\\nlines"',
    ]);
  });

  describe('abort', () => {
    async function aborted(behave) {
      const booted = await boot();
      const { jobs, work, reaches } = booted;
      work.behave = behave;
      await jobs.of(Work, { id: 'long' }).quick();
      await reaches('long', 'running');
      await eventually(() => work.runs.length === 1);
      expect(await jobs.abort('long', { by: 'night shift' })).toBe(true);
      return booted;
    }

    it('fails the job once its method has thrown, with no retry, until someone requeues that job', async () => {
      let finish;
      const { jobs, work, reaches } = await aborted(async () => {
        const reason = await untilAborted();
        await new Promise((resolve) => (finish = resolve));
        throw reason;
      });

      await eventually(() => finish !== undefined);
      expect(await jobs.get('long')).toMatchObject({ state: 'running' });
      finish();

      expect((await reaches('long', 'failed')).history).toMatchObject([
        { outcome: 'aborted', by: 'night shift' },
        { outcome: 'failed', error: 'JobAbortedError: Aborted by night shift' },
      ]);
      expect((await jobs.list()).jobs).toMatchObject([{ aborted: true }]);
      expect([await jobs.abort('long'), await jobs.abort('none'), await jobs.requeueFailed()]).toEqual([
        false,
        false,
        0,
      ]);
      expect(work.runs).toHaveLength(1);

      work.behave = () => currentAttempt()!.signal.aborted;
      await jobs.requeue('long');
      expect(await reaches('long', 'succeeded')).toMatchObject({ result: false });
    });

    it('lets a method that returns succeed', async () => {
      const { reaches } = await aborted(() => untilAborted().then(() => 'enough'));
      expect(await reaches('long', 'succeeded')).toMatchObject({ result: 'enough' });
    });

    it('grants no retry to a method that fails before its signal has aborted', async () => {
      let fail;
      const { reaches, work } = await aborted(() => new Promise((_, reject) => (fail = reject)));
      fail(new Error('down'));
      expect((await reaches('long', 'failed')).history.at(-1).error).toMatch(/^JobAbortedError.*down$/);
      expect(work.runs).toHaveLength(1);
    });

    it('leaves a job uncertain whose effect was under way', async () => {
      let hasBegun = false;
      const { jobs, work, reaches } = await boot();
      const charge = () => ((hasBegun = true), untilAborted().then((reason) => Promise.reject(reason)));
      work.behave = () => step('charge', charge, { idempotent: false });
      await jobs.of(Work, { id: 'pay' }).quick();
      await reaches('pay', 'running');
      await eventually(() => hasBegun);

      await jobs.abort('pay');

      expect(await reaches('pay', 'failed')).toMatchObject({ uncertain: true, unsettled: [{ step: 'charge' }] });
      await jobs.resolve('pay', { step: 'charge', result: 'ch_1' });
      expect(await reaches('pay', 'succeeded')).toMatchObject({ result: 'ch_1' });
    });
  });

  describe('replace', () => {
    it('moves a job that waits, and runs anew one that has ended', async () => {
      const { jobs, work, reaches } = await boot();
      const remind = (text, options = {}) => jobs.of(Work, { id: 'visit', replace: true, ...options }).quick(text);

      await Promise.all(['a', 'b', 'c'].map((text) => remind(text, { delay: '1h' })));
      await remind('monday', { delay: '2h', by: 'front desk' });
      expect(await jobs.get('visit')).toMatchObject({
        state: 'delayed',
        name: 'Quick monday',
        history: [{ outcome: 'replaced', by: 'front desk' }],
      });

      work.behave = (text) => (text === 'now' ? failWith(new PermanentError('No'))() : text);
      await remind('now');
      await reaches('visit', 'failed');
      await remind('again');
      expect(await reaches('visit', 'succeeded')).toMatchObject({ result: 'again', attempts: 1, history: [] });
      await remind('later', { delay: '1h' });

      expect(await jobs.get('visit')).not.toHaveProperty('result');
      expect((await jobs.list()).jobs).toMatchObject([{ state: 'delayed', args: ['later'] }]);
      expect(work.runs.map(({ args }) => args[0])).toEqual(['now', 'again']);
    });

    it('takes a job whose effect was refused', async () => {
      const { jobs, work, reaches } = await boot();
      work.behave = () => step('charge', failWith(new PermanentError('Declined')), { idempotent: false });
      await jobs.of(Work, { id: 'pay' }).quick('old card');
      await reaches('pay', 'failed');
      await jobs.of(Work, { id: 'pay', replace: true, delay: '1h' }).quick('new card');
      expect(await jobs.get('pay')).toMatchObject({ state: 'delayed', args: ['new card'] });
    });

    it('refuses a job that is running, has a step or an effect, or is of another method', async () => {
      const { jobs, work, reaches } = await boot();
      let finish;
      const behaviours = {
        stepped: () => step('look up', () => 1).then(failWith(new PermanentError('No'))),
        charged: doubtfulCharge,
        running: () => new Promise((resolve) => (finish = resolve)),
      };
      work.behave = (id) => behaviours[id]();
      const replace = (id) => jobs.of(Work, { id, replace: true }).quick(id);
      for (const id of ['stepped', 'charged']) await replace(id).then(() => reaches(id, 'failed'));
      await replace('running').then(() => reaches('running', 'running'));

      await expect(replace('running')).rejects.toThrow('is running, and cannot be replaced');
      await expect(replace('stepped')).rejects.toThrow('has stored a step');
      await expect(replace('charged')).rejects.toThrow('has begun an effect');
      await expect(jobs.of(Work, { id: 'stepped', replace: true }).patient()).rejects.toThrow(
        'belongs to a Work.quick',
      );
      await expect(replace(undefined)).rejects.toThrow('replace needs an id');
      await eventually(() => finish !== undefined);
      finish();
      expect(work.runs).toHaveLength(3);
    });
  });
}
