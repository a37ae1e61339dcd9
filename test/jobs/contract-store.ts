import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { afterTest } from '../support/cleanup.js';
import { eventually } from '../support/servers.mjs';

const newJob = (id: string, more = {}) => ({
  id,
  type: 'Pay',
  name: 'Pay',
  lane: 'default',
  args: '[1]',
  delay: 0,
  mayExist: true,
  needsReview: false,
  ...more,
});
const entry = (outcome: string, more = {}) => ({ at: new Date(), attempt: 1, outcome, ...more });
const FAIL = { action: 'fail', error: new Error('no'), uncertain: false };

/** What `JobStore` promises, whatever is behind it. `open` gives an empty store that nobody claims from yet. */
export function describeStore(open: () => Promise<any>) {
  /** Has the store's due jobs run by `run`. A store in memory hands a job out only when it is asked to. */
  function claimFrom(store, run) {
    const stopping = new AbortController();
    const failures: string[] = [];
    const failureStored = async ({ id }) => void failures.push(id);
    store.startClaiming({ jobs: [], run, failureStored, resultRefused: async () => {} }, stopping.signal);
    const asking = setInterval(() => {
      for (const { id, state } of store.jobs ?? []) if (state === 'waiting') void store.run(id);
    }, 5);
    afterTest(() => (stopping.abort(), clearInterval(asking)));
    return failures;
  }

  const reaches = (store, id, state) =>
    eventually(async () => {
      const job = await store.read(id);
      return job?.state === state && job;
    });

  it('the store adds a job once, and makes one of many changes that were decided on the same reading', async () => {
    const store = await open();
    const types = ['A', 'B', 'C', 'D'];
    await Promise.all(types.map((type) => store.addIfAbsent(newJob('one', { type, delay: 60_000 }))));
    const job = await store.read('one');
    expect(await store.addIfAbsent(newJob('one', { type: 'E' }))).toBe(job.type);
    expect(job).toMatchObject({
      state: 'delayed',
      args: '[1]',
      attempts: 0,
      dueAt: job.enqueuedAt + 60_000,
      journal: [],
    });

    const changes = types.map((step) => store.changeIfUnchanged(job, { append: [entry('resolved', { step })] }));
    expect((await Promise.all(changes)).filter(Boolean)).toHaveLength(1);
    expect(await store.changeIfUnchanged(job, { to: 'removed' })).toBe(false);

    expect(await store.changeIfUnchanged(await store.read('one'), { to: 'removed' })).toBe(true);
    expect(await store.read('one')).toBeUndefined();
    await store.addIfAbsent(newJob('one'));
    expect(await store.read('one')).toMatchObject({ state: 'waiting', journal: [] });
  });

  it('the store keeps a journal through a requeue, and takes a leased write only from the run that holds the job', async () => {
    const store = await open();
    const result = JSON.stringify('é😀\\"\n,"result":'.repeat(500));
    const steps = Array.from({ length: 12 }, (_, index) => entry('step', { step: `,"result":${index}`, result }));
    const claims: any[] = [];
    const failures = claimFrom(store, async (job) => {
      claims.push(job);
      if (claims.length === 1) {
        await job.appendIfLeased([entry('effect', { effect: 'first', steps: [] })]);
        await Promise.all(steps.map((step) => job.appendIfPresent([step])));
      } else {
        job.written = [
          await claims[0].appendIfLeased([entry('isolated')]),
          await job.appendIfLeased([entry('failed')]),
        ];
        job.journal = await job.readJournal();
      }
      return FAIL;
    });
    await store.addIfAbsent(newJob('one'));

    const failed = await reaches(store, 'one', 'failed');
    expect(failed.journal.map(({ result }) => result)).toEqual(Array(13).fill(undefined));
    expect(
      failed.journal
        .slice(1)
        .map(({ step }) => step)
        .sort(),
    ).toEqual(steps.map(({ step }: any) => step).sort());
    expect(await store.changeIfUnchanged(failed, { to: 'waiting', attempts: 0 })).toBe(true);
    await eventually(() => failures.length === 2);

    expect(claims).toMatchObject([
      { attempt: 1, needsReview: false },
      { attempt: 1, needsReview: true, args: '[1]', written: [false, true] },
    ]);
    expect(claims[1].journal.filter((one) => one.result === result)).toHaveLength(12);
    expect(await store.changeIfUnchanged(failed, { to: 'removed' })).toBe(false);

    await store.changeIfUnchanged(await store.read('one'), { to: 'succeeded', result: '{"by":"hand"}' });
    expect(await store.read('one')).toMatchObject({ state: 'succeeded', result: '{"by":"hand"}' });
  });

  it('the store never runs a job that it has removed, however close the two come', async () => {
    const store = await open();
    const ran = new Set<string>();
    claimFrom(store, async ({ id }) => (ran.add(id), { action: 'complete' }));
    await store.addIfAbsent(newJob('first'));
    await reaches(store, 'first', 'succeeded');

    async function removeAsItFallsDue(id: string, index: number) {
      await store.addIfAbsent(newJob(id));
      await sleep(index % 10);
      const job = await store.read(id);
      return job.state === 'waiting' && store.changeIfUnchanged(job, { to: 'removed' });
    }
    const ids = Array.from({ length: 80 }, (_, index) => `job-${index}`);
    const removed = await Promise.all(ids.map(removeAsItFallsDue));

    await eventually(() => ids.every((id, index) => removed[index] || ran.has(id)));
    expect(ids.filter((id, index) => removed[index] && ran.has(id))).toEqual([]);
  });
}
