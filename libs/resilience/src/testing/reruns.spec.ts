import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { serve } from '../../../../test/support/http-server.js';
import { freePort } from '../../../../test/support/servers.mjs';
import { classify, createPipeline, currentAttempt, ResilienceModule } from '../index.js';
import { Job, JobScheduler, step } from '../jobs/index.js';
import { LEASE_LOST } from '../jobs/job-store.js';
import { TestJobScheduler } from './index.js';

const MARKED = { idempotent: false };
const refused = () => Promise.reject(Object.assign(new Error('refused'), { code: 'ECONNREFUSED' }));
const marked = (work) => createPipeline({ name: 'charge', retry: { ...MARKED, maxRetries: 0 } }).execute(work);

/** Enqueues one job whose method is `work`. `onClaim` gets the first claim of it. */
async function enqueue(work, onClaim = (_job) => {}) {
  class Payments {
    @Job({ retries: 2 })
    async pay() {
      return work();
    }
  }
  const imports = [ResilienceModule.forRoot({ config: { jobs: { enabled: false, worker: { lease: '1s' } } } })];
  const app = await Test.createTestingModule({ imports, providers: [Payments] })
    .overrideProvider(JobScheduler)
    .useClass(TestJobScheduler)
    .compile();
  app.useLogger(false);
  const jobs = app.get<TestJobScheduler>(JobScheduler);
  await jobs.of(Payments).pay();

  const { store } = jobs as any;
  const claim = store.claim.bind(store);
  store.claim = (id) => {
    store.claim = claim;
    const job = claim(id);
    onClaim(job);
    return job;
  };
  return async () => (await jobs.runAll())[0];
}

describe('a payroll that catches the error of each payout', () => {
  const PAYEES = ['a', 'b', 'c'];

  it('has not succeeded when a shutdown kept its steps from running', async () => {
    const paid: string[] = [];
    let lease;
    const payAll = async () => {
      for (const payee of PAYEES) {
        await step(payee, () => paid.push(payee), MARKED).catch(() => {});
        lease.end(new Error('The app has shut down.'));
      }
    };
    const run = await enqueue(payAll, (job) => ({ lease } = job));

    await run();
    await sleep(5);

    expect([(await run()).state, paid]).toEqual(['succeeded', PAYEES]);
  });

  it.each([
    ['a shutdown', new Error('The app has shut down.')],
    ['a lost lease', LEASE_LOST],
  ])('is not stored as one step when %s kept its payouts from running', async (_cause, reason) => {
    const paid: string[] = [];
    let lease;
    const payAll = async () => {
      for (const payee of PAYEES) {
        const pay = () => (reason === LEASE_LOST && lease.end(reason), paid.push(payee));
        await step(payee, pay, MARKED).catch(() => {});
        lease.end(reason);
      }
    };
    const run = await enqueue(
      () => step('payroll', payAll),
      (job) => ({ lease } = job),
    );

    await run();

    expect([(await run()).state, paid]).toEqual(['succeeded', PAYEES]);
  });

  it('needs a person if that one step is marked', async () => {
    let lease;
    const payAll = async () => {
      for (const _payee of PAYEES) await marked(() => lease.end(LEASE_LOST)).catch(() => {});
    };
    const run = await enqueue(
      () => step('payroll', payAll, MARKED),
      (job) => ({ lease } = job),
    );

    await run();

    expect(await run()).toMatchObject({ uncertain: true, unsettled: [{ step: 'payroll' }] });
  });
});

describe('a fallback in a job', () => {
  const withFallback = (work, handler) => createPipeline({ fallback: { handler } }).execute(work);

  it.each([
    ['a later run', (work) => work()],
    ['a retry', (work) => createPipeline({ retry: { delay: 0 } }).execute(work)],
  ])('does not pay in %s, where the charge before it is replayed', async (_again, around) => {
    const paid: string[] = [];
    const chargeAndBook = () => step('first', () => paid.push('first'), MARKED).then(refused);
    const run = await enqueue(() => around(() => withFallback(chargeAndBook, () => paid.push('second'))));

    expect([(await run()).state, paid]).toEqual(['failed', ['first']]);
  });

  it('leaves an error uncertain in every run, once the charge is stored', async () => {
    const answers: boolean[] = [];
    const chargeAndBook = () => step('charge', () => marked(() => 'ch_1')).then(refused);
    const run = await enqueue(async () => {
      const error = await createPipeline({})
        .execute(chargeAndBook)
        .catch((error) => error);
      answers.push(classify(error).uncertain);
      throw error;
    });

    await run();

    expect(answers).toEqual([true, true, true]);
  });

  it.each([
    ['a later run', (work) => work()],
    ['a retry', (work) => createPipeline({ retry: { delay: 0 } }).execute(work)],
  ])('that has paid in a step of its own is not followed in %s by the first provider', async (_again, around) => {
    const paid: string[] = [];
    const pay = (provider) => step(provider, () => paid.push(provider), MARKED);
    const run = await enqueue(() =>
      around(async () => {
        const isFirst = currentAttempt()!.attempt === 1;
        await withFallback(isFirst ? refused : () => pay('first'), () => pay('second'));
        if (isFirst) await refused();
      }),
    );

    expect([await run(), paid]).toMatchObject([{ uncertain: true, unsettled: [{ state: 'done' }] }, ['second']]);
  });

  it('goes on by itself when the step is around it', async () => {
    const paid: string[] = [];
    const second = () => step('second', () => paid.push('second'), MARKED);
    const run = await enqueue(async () => {
      await step('charge', () => withFallback(refused, second));
      if (currentAttempt()!.attempt === 1) await refused();
    });

    expect([(await run()).state, paid]).toEqual(['succeeded', ['second']]);
  });
});

describe('a marked step', () => {
  it("is not repeated when plain fetch is redirected to a receipt's host that refuses the connection", async () => {
    const location = `http://127.0.0.1:${await freePort()}/receipt`;
    let charges = 0;
    const { url } = await serve((_request, response) => (charges++, response.writeHead(303, { location }).end()));
    const run = await enqueue(() => step('charge', () => fetch(url, { method: 'POST' }), MARKED));

    expect([(await run()).uncertain, charges]).toEqual([true, 1]);
  });

  it('does not begin when its worker froze for a whole lease while it was being noted', async () => {
    const attempts: boolean[] = [];
    let hasFrozen = false;
    const freezeOnce = (job) => {
      const { appendIfLeased, lease } = job;
      job.appendIfLeased = async (entries) => {
        lease.renewed();
        const isAppended = await appendIfLeased(entries);
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, lease.durationMs + 10);
        hasFrozen = true;
        setImmediate(() => (hasFrozen = false));
        return isAppended;
      };
    };
    const run = await enqueue(() => step('charge', () => void attempts.push(hasFrozen), MARKED), freezeOnce);

    await run();

    expect(attempts).not.toContain(true);
  });
});

it('a plain job whose method returns just after a shutdown has handed it back does not run again', async () => {
  let runs = 0;
  let lease;
  const run = await enqueue(
    () => (runs++, lease.end(new Error('The app has shut down.')), sleep(10, 'done')),
    (job) => ({ lease } = job),
  );
  await run();
  await sleep(30);

  expect([(await run()).result, runs]).toEqual(['done', 1]);
});
