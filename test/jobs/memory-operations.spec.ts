import { afterEach, describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { ResilienceModule } from 'nestjs-resilience-starter';
import { JobScheduler } from 'nestjs-resilience-starter/jobs';
import { TestJobScheduler } from 'nestjs-resilience-starter/testing';
import { captureLogs } from '../support/boot.js';
import { eventually } from '../support/servers.mjs';
import { describeOperations } from './contract-operations.js';
import { Work } from './harness.js';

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
