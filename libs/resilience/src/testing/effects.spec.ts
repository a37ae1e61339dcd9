import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, jest } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { defer, NEVER, of, throwError } from 'rxjs';
import { serve } from '../../../../test/support/http-server.js';
import {
  CircuitBreaker,
  CircuitOpenError,
  createPipeline,
  currentAttempt,
  InjectHttpClient,
  PermanentError,
  ResilienceModule,
} from '../index.js';
import { Job, JobActionRefusedError, JobScheduler, step } from '../jobs/index.js';
import { LEASE_LOST } from '../jobs/job-store.js';
import { TestJobScheduler } from './index.js';

const ID = 'payment';
const MARKED = { idempotent: false };
const refused = () => Promise.reject(Object.assign(new Error('refused'), { code: 'ECONNREFUSED' }));
const answered = (status) => Promise.reject(Object.assign(new Error('answered'), { status }));
const marked = (work, more = {}) =>
  createPipeline({ name: 'charge', retry: { ...MARKED, maxRetries: 0 }, ...more }).execute(work);
const outcomesOf = ({ history }) => history.map(({ outcome }) => outcome);

/** Enqueues one job whose method is `work`. */
async function enqueue(work, options = {}, decorator: any = () => {}) {
  class Payments {
    constructor(@InjectHttpClient('bank') private readonly http) {}

    @Job({ retries: 2, ...options })
    @decorator
    async pay() {
      return work(this.http);
    }
  }
  const config = { jobs: { enabled: false, worker: { lease: '1s' } }, http: { instances: { bank: {} } } };
  const imports = [ResilienceModule.forRoot({ config })];
  const app = await Test.createTestingModule({ imports, providers: [Payments] })
    .overrideProvider(JobScheduler)
    .useClass(TestJobScheduler)
    .compile();
  app.useLogger(false);
  const jobs = app.get<TestJobScheduler>(JobScheduler);
  await jobs.of(Payments, { id: ID }).pay();
  const { store, catalog } = jobs as any;
  catalog.discover();
  const claims = jest.spyOn(store, 'claim') as any;
  /** That of the first run. */
  const loseLease = () => claims.mock.results[0].value.lease.end(LEASE_LOST);
  return { jobs, store, loseLease, run: async () => (await jobs.runAll())[0] };
}

/** A provider that gives each status in turn, and then 200. */
async function startBank(...statuses: number[]) {
  const bank = { requests: 0, url: '' };
  const { url } = await serve((_request, response) => {
    bank.requests++;
    response.writeHead(statuses.shift() ?? 200).end();
  });
  return Object.assign(bank, { url });
}

describe('a plain job', () => {
  it('goes on by itself after a marked step, and charges once', async () => {
    let charges = 0;
    const { run } = await enqueue(async () => {
      const chargeId = await step('charge', () => `ch_${++charges}`, MARKED);
      if (currentAttempt()!.attempt < 3) await refused();
      return chargeId;
    });
    expect(await run()).toMatchObject({ state: 'succeeded', result: 'ch_1', attempts: 3 });
  });

  it('is Failed and not uncertain when the card is declined, and may be cancelled', async () => {
    const { run, jobs } = await enqueue(() => step('charge', () => answered(402), MARKED));
    expect(await run()).toMatchObject({ uncertain: false, unsettled: [], history: [{ outcome: 'failed' }] });
    expect(await jobs.cancel(ID)).toBe(true);
  });

  it('repeats a request that it has not marked, but not for free', async () => {
    const bank = await startBank();
    const { run } = await enqueue(async (http) => {
      await http.fetch(bank.url, { method: 'POST' });
      throw new CircuitOpenError('ledger', 1);
    });
    expect([outcomesOf(await run()), bank.requests]).toEqual([['retried', 'retried', 'failed'], 3]);
  });

  it('waits out the 409 for a key whose first request still runs', async () => {
    const bank = await startBank(504, 409);
    const headers = { 'idempotency-key': ID };
    const { run } = await enqueue((http) => http.fetch(bank.url, { method: 'POST', headers }).then(() => 'booked'));
    expect(await run()).toMatchObject({ state: 'succeeded', result: 'booked' });
  });

  it('does not repeat a request in a marked step, whatever error ends that step', async () => {
    const bank = await startBank();
    const charge = (http) => http.fetch(bank.url, { method: 'POST' }).then(refused);
    const { run } = await enqueue((http) => step('charge', () => charge(http), MARKED));
    expect(await run()).toMatchObject({ uncertain: true, unsettled: [{ step: 'charge', state: 'done' }] });
    expect(bank.requests).toBe(1);
  });

  it('repeats a step that checks first', async () => {
    const { run } = await enqueue(() => step('charge', () => marked(() => answered(504)), { idempotent: true }));
    expect(outcomesOf(await run())).toEqual(['retried', 'retried', 'failed']);
  });

  it('does not let a loop of its own repeat a step that is in doubt', async () => {
    let charges = 0;
    const charge = () => step('charge', () => (charges++, answered(504)), MARKED);
    const { run } = await enqueue(() => charge().catch(charge));
    expect([(await run()).history[0].error, charges]).toEqual([expect.stringContaining('is not run again'), 1]);
  });

  it('waits for a step that still runs when another has failed', async () => {
    let charges = 0;
    const charge = () => step('charge', () => sleep(30, ++charges), MARKED);
    const { run } = await enqueue(() => Promise.all([charge(), currentAttempt()!.attempt === 1 && refused()]));
    expect(await run()).toMatchObject({ state: 'succeeded', result: [1, false], history: [{ outcome: 'retried' }] });
  });

  it('goes on when the result of its step comes after the run has ended', async () => {
    let answer;
    const charge = () => step('charge', () => new Promise((resolve) => (answer = resolve)), MARKED);
    const { run } = await enqueue(() => Promise.all([charge(), currentAttempt()!.attempt === 1 && refused()]));
    expect(await run()).toMatchObject({ uncertain: true });

    answer('ch_1');
    await sleep(5);

    expect(await run()).toMatchObject({ state: 'succeeded', result: ['ch_1', false] });
  });

  it('goes on when a frozen worker stores its step after another has found the job uncertain', async () => {
    let answer;
    const charge = () => step('charge', () => new Promise((resolve) => (answer = resolve)), MARKED);
    const { run, store, loseLease } = await enqueue(() => charge().then(() => step('book', () => 'booked')));
    const frozen = store.run(ID);
    await sleep(5);
    store.expireLease(ID);
    expect(await run()).toMatchObject({ uncertain: true });

    loseLease();
    answer('ch_1');
    await frozen;
    await sleep(5);

    expect(await run()).toMatchObject({ state: 'succeeded', result: 'booked' });
  });

  it('lets a charge finish after its lease is lost, and begins no other', async () => {
    const calls: string[] = [];
    const { run, loseLease } = await enqueue(async () => {
      await step('charge', () => marked(({ signal }) => (loseLease(), sleep(20, calls.push('charge'), { signal }))));
      await step('payout', () => calls.push('payout'), MARKED);
    });
    expect([outcomesOf(await run()), calls]).toEqual([['interrupted'], ['charge', 'payout']]);
  });

  it('has succeeded if it returns after its lease is lost, unless it was refused a step', async () => {
    async function runsUntilSuccess(finish) {
      let runs = 0;
      const { store, run, loseLease } = await enqueue(async () => {
        runs++;
        loseLease();
        await sleep(5).then(finish);
      });
      await store.run(ID);
      await sleep(50);
      return [(await run()).state, runs];
    }
    expect(await runsUntilSuccess(() => {})).toEqual(['succeeded', 1]);
    expect(await runsUntilSuccess(() => step('book', () => {}).catch(() => {}))).toEqual(['succeeded', 2]);
  });
});

describe('a job that is not idempotent', () => {
  it('is not postponed for an open circuit that it meets after its request', async () => {
    const bank = await startBank();
    const pay = (http) =>
      http.fetch(bank.url, { method: 'POST' }).then(() => Promise.reject(new CircuitOpenError('c', 1)));
    const { run, jobs } = await enqueue(pay, MARKED);

    expect(outcomesOf(await run())).toEqual(['uncertain']);
    await expect(jobs.requeue(ID)).rejects.toThrow('end the job with resolve(id, { result })');
    expect(bank.requests).toBe(1);
  });

  it('is postponed when its marked call is refused, or when a decorator refuses the method itself', async () => {
    const state = 'forced-open';
    const inside = await enqueue(() => marked(() => {}, { circuitBreaker: { state } }), MARKED);
    const around = await enqueue(() => {}, MARKED, CircuitBreaker({ state } as any));
    expect([outcomesOf(await inside.run()), outcomesOf(await around.run())]).toEqual([['postponed'], ['postponed']]);
  });
});

describe('an uncertain job', () => {
  async function uncertainAfter(charge) {
    const calls: unknown[] = [];
    const booted = await enqueue(async () => {
      const chargeId = await step('charge', () => (calls.push('charge'), charge()), MARKED);
      await step('book', () => void calls.push(chargeId));
    });
    await booted.run();
    return { ...booted, calls };
  }

  it('goes on past a step that did happen, with its id and its history', async () => {
    const { jobs, run, calls } = await uncertainAfter(() => answered(504));
    const job = (await jobs.get(ID))!;
    expect(job.unsettled).toEqual([{ name: 'the step "charge"', step: 'charge', state: 'uncertain' }]);
    await expect(jobs.cancel(ID)).rejects.toThrow('End it with resolve(id, { result })');

    expect(await jobs.resolve(ID, { step: 'charge', result: 'ch_1', run: job.run })).toBe(true);

    await expect(jobs.cancel(ID)).rejects.toThrow(JobActionRefusedError);
    expect(await run()).toMatchObject({ state: 'succeeded' });
    expect(calls).toEqual(['charge', 'ch_1']);
    expect(await jobs.resolve(ID, {})).toBe(false);
  });

  it('is not requeued past a charge whose result could not be stored', async () => {
    const { jobs, calls } = await uncertainAfter(() => new Response());
    expect(await jobs.requeueFailed()).toBe(0);
    await expect(jobs.requeue(ID)).rejects.toThrow('resolve(id, { step: "charge", result })');
    expect(await jobs.resolve(ID, { result: 'by hand' })).toBe(true);
    expect([await jobs.get(ID), calls]).toMatchObject([{ state: 'succeeded', result: 'by hand' }, ['charge']]);
  });

  it('refuses an answer about an earlier run', async () => {
    const { jobs, run } = await uncertainAfter(() => answered(504));
    const seen = (await jobs.get(ID))!.run;
    await jobs.requeue(ID, { run: seen });
    await run();

    await expect(jobs.requeue(ID, { run: seen })).rejects.toThrow('has run since');
    await expect(jobs.resolve(ID, { run: seen })).rejects.toThrow('has run since');
  });

  it.each([
    [{ step: 'chrage' }, 'has no step "chrage" in doubt. Its steps in doubt: "charge"'],
    [{ step: undefined }, 'step is undefined'],
    [{ step: 'charge', result: new Date() }, 'the result has a value of type Date'],
    [{ stepp: 'charge' }, 'stepp is not an option'],
    [{ run: '1' }, "run must be the job's run"],
    [undefined, 'takes { step, result }'],
  ])('is left as it is by a mistake: %j', async (options: any, message) => {
    const { jobs } = await uncertainAfter(() => answered(504));
    await expect(jobs.resolve(ID, options)).rejects.toThrow(message);
    expect(await jobs.get(ID)).toMatchObject({ uncertain: true });
  });
});

describe('an Observable', () => {
  it('is run when a job or a step returns it, and its last value is the result', async () => {
    const { run } = await enqueue(async () => of(0, await step('charge', () => defer(() => of(1, 2)))));
    expect(await run()).toMatchObject({ state: 'succeeded', result: 2 });
  });

  it('fails the job with its error', async () => {
    const { run } = await enqueue(() => throwError(() => new PermanentError('declined')));
    expect((await run()).history).toMatchObject([{ outcome: 'failed', error: 'PermanentError: declined' }]);
  });

  it('is unsubscribed from when its attempt is aborted, and is not taken for done', async () => {
    const limited = createPipeline({ timeLimit: { duration: 5 } });
    const { run } = await enqueue(() => limited.execute(() => step('wait', () => NEVER)));
    expect(outcomesOf(await run())).toEqual(['retried', 'retried', 'failed']);
  });
});
