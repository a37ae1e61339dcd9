import { setImmediate } from 'node:timers/promises';
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { ResilienceModule } from 'nestjs-resilience-starter';
import { Job, JobScheduler } from 'nestjs-resilience-starter/jobs';
import { TestJobScheduler } from 'nestjs-resilience-starter/testing';
import { captureLogs } from '../support/boot.js';
import { eventually } from '../support/servers.mjs';
import { describeOperations } from './contract-operations.js';
import { untilAborted, Work } from './harness.js';

let module;
afterEach(() => module.close());

async function boot(_settings?, { providers = [Work] } = {}) {
  module = await Test.createTestingModule({ imports: [ResilienceModule.forRoot({ config: {} })], providers })
    .overrideProvider(JobScheduler)
    .useClass(TestJobScheduler)
    .compile();
  const jobs = module.get(JobScheduler);
  async function reaches(id, state) {
    void jobs.runAll();
    await eventually(async () => (await jobs.get(id))?.state === state);
    return jobs.get(id);
  }
  return { jobs, reaches, work: module.get(Work), logs: captureLogs().logs };
}

describe('TestJobScheduler', () => {
  describeOperations(boot);

  it('does not run an aborted job again after its worker has died', async () => {
    const { jobs, work, reaches } = await boot();
    await jobs.of(Work, { id: 'long' }).quick();
    jobs.store.claim('long');
    await jobs.abort('long');
    jobs.store.expireLease('long');

    expect((await reaches('long', 'failed')).history.at(-1).error).toBe('JobAbortedError: Aborted by the app');
    expect(work.runs).toEqual([]);
  });

  it.each([
    ['its journal is read', 'readJournal'],
    ['its method is being noted as an effect', 'appendIfLeased'],
  ])('does not begin a job that is aborted while %s', async (_when, operation) => {
    let runs = 0;
    class Payouts {
      @Job({ idempotent: false })
      async pay() {
        runs++;
      }
    }
    const { jobs } = await boot({}, { providers: [Work, Payouts as any] });
    await jobs.of(Payouts, { id: 'pay' }).pay();
    const claim = jobs.store.claim.bind(jobs.store);
    jobs.store.claim = (id) => {
      const job = claim(id);
      const original = job[operation];
      job[operation] = async (...args) => {
        const answer = await original(...args);
        if ((await jobs.get(id)).history.length === 0) await jobs.abort(id, { by: 'night shift' });
        await setImmediate();
        return answer;
      };
      return job;
    };

    const [job] = await jobs.runAll();

    expect(runs).toBe(0);
    expect(job).toMatchObject({ state: 'failed', uncertain: false });
    expect(job.history.at(-1).error).toBe('JobAbortedError: Aborted by night shift');
  });

  it('aborts a method even when the store fails to answer the first look for the abort', async () => {
    const { jobs, work, reaches } = await boot();
    work.behave = () => untilAborted().then((reason) => Promise.reject(reason));
    await jobs.of(Work, { id: 'long' }).quick();
    const claim = jobs.store.claim.bind(jobs.store);
    jobs.store.claim = (id) => {
      const job = claim(id);
      return { ...job, readJournal: jest.fn(job.readJournal).mockRejectedValueOnce(new Error('down') as never) };
    };
    await reaches('long', 'running');

    await jobs.abort('long');

    await eventually(async () => (await jobs.get('long')).state === 'failed');
    expect((await jobs.get('long')).history.at(-1).error).toBe('JobAbortedError: Aborted by the app');
  });

  it('replaces a job only when the transaction commits', async () => {
    const { jobs } = await boot();
    const move = (transaction, day) => jobs.of(Work, { id: 'visit', replace: true, transaction }).quick(day);
    await move(undefined, 'monday');

    const undone = jobs.transaction((transaction) => move(transaction, 'never').then(() => Promise.reject('undo')));
    await expect(undone).rejects.toBe('undo');
    expect(jobs.enqueued).toMatchObject([{ args: ['monday'] }]);

    await jobs.transaction((transaction) => move(transaction, 'friday'));
    expect(jobs.enqueued).toMatchObject([{ args: ['friday'] }]);
  });
});
