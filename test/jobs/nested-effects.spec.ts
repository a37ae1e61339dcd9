import { beforeAll, describe, expect, it } from '@jest/globals';
import { CircuitOpenError, createPipeline } from 'nestjs-resilience-starter';
import { ManualClock } from 'nestjs-resilience-starter/testing';
import { describeWith } from '../support/needs.js';
import { eventually, startRedis } from '../support/servers.mjs';
import { bootJobs } from './harness.js';
import { outcomesOf, PAYMENTS, Payments, startProvider } from './payments.js';

const notSent = () => Object.assign(new Error('refused'), { code: 'ECONNREFUSED' });
const rethrowing = (replace) => (charge) => charge().catch((error) => Promise.reject(replace(error)));

describeWith('redis', 'a job that calls a method with idempotent: false', () => {
  let url;
  beforeAll(async () => {
    ({ url } = await startRedis());
  });

  /** Runs one job to its end. `around` gets the call to the bank, and the provider that counts the charges. */
  async function pay(method: string, around, ...answers) {
    const booted = await bootJobs({ url }, { ...PAYMENTS, config: { shutdown: { grace: 0 } } });
    const provider = await startProvider(...answers);
    booted.app.get(Payments).around = (charge) => around(charge, provider);

    const handle = await booted.jobs.of(Payments, { id: 'payment' })[method](provider.url);
    const job = await handle.wait('20s');

    const warnings = booted.logs.filter((line) => /^warn: Job .*Bank.charge/.test(line));
    return { ...booted, provider, warnings, ending: [job.state, provider.charges, outcomesOf(job)] };
  }

  describe('when that call may have happened', () => {
    const ONE_UNCERTAIN_CHARGE = ['failed', 1, ['uncertain']];

    it.each([
      ['as it is', (error) => error],
      ['wrapped', (cause) => new Error('The payment failed.', { cause })],
      ['replaced', () => new Error('The payment failed.')],
      ['replaced by an error that had no effect', notSent],
      ['replaced by a refusal', () => new CircuitOpenError('ledger', 1)],
      ['replaced by a string', () => 'failed'],
    ])('is not run again for its error %s', async (_how, replace) => {
      expect((await pay('plain', rethrowing(replace), 504)).ending).toEqual(ONE_UNCERTAIN_CHARGE);
      expect((await pay('plain', rethrowing(replace), 'drop')).ending).toEqual(ONE_UNCERTAIN_CHARGE);
    });

    it('is not run again for other work that fails while the call still runs', async () => {
      const failBeside = async (charge, provider) => {
        charge().catch(() => {});
        await eventually(() => provider.charges === 1);
        throw notSent();
      };

      expect((await pay('plain', failBeside, 'hang')).ending).toEqual(ONE_UNCERTAIN_CHARGE);
    });

    it('is not run again, nor is a retry in between, when a time limit ends the wait for the call', async () => {
      const clock = new ManualClock();
      const checkout = createPipeline({ retry: { delay: 0 }, timeLimit: { duration: '1s' }, clock });
      const timeOut = (charge, provider) => {
        void eventually(() => provider.charges === 1).then(() => clock.advance(10_000));
        return checkout.execute(charge);
      };

      expect((await pay('plain', timeOut, 'hang')).ending).toEqual(ONE_UNCERTAIN_CHARGE);
    });

    it('names the call in the log, and is left to requeue(id)', async () => {
      const { jobs, reaches, warnings, provider } = await pay('plain', (charge) => charge(), 504);

      expect(warnings).toEqual([expect.stringMatching(/Payments.plain "payment" is not retried, since Bank.charge/)]);
      expect([await jobs.requeueFailed(), await jobs.requeue('payment')]).toEqual([0, true]);
      await reaches('payment', 'succeeded');
      expect(provider.charges).toBe(2);
    });

    it('is run again if it says idempotent: true', async () => {
      const { ending } = await pay('checksFirst', (charge) => charge(), 504);

      expect(ending).toEqual(['succeeded', 2, ['retried']]);
    });
  });

  describe('when that call cannot have happened', () => {
    it.each(['plain', 'onceAtBank'])('%s is postponed for free', async (method) => {
      const { ending } = await pay(method, (charge) => charge(), 429, 429, 429, 429);

      expect(ending).toEqual(['succeeded', 1, ['postponed']]);
    });

    it('does not let the failed run make it later, beside the next run', async () => {
      let releaseStraggler;
      let straggler;
      const failFirst = async (charge) => {
        if (straggler) return charge();
        straggler = new Promise((resolve) => (releaseStraggler = resolve)).then(charge);
        throw notSent();
      };
      const { ending, provider } = await pay('plain', failFirst);

      releaseStraggler();

      await expect(straggler).rejects.toThrow('Bank.charge was not called');
      expect([ending, provider.charges]).toEqual([['succeeded', 1, ['retried']], 1]);
    });
  });

  describe('when that call succeeded and the job then fails', () => {
    const chargeThenFail = (charge) => charge().then(() => Promise.reject(notSent()));

    it.each(['plain', 'onceAtBank'])('%s is not run again, and no requeue gets it past the call', async (method) => {
      const { ending, jobs } = await pay(method, chargeThenFail);

      expect(ending).toEqual(['failed', 1, ['uncertain']]);
      expect(await jobs.requeueFailed()).toBe(0);
      await expect(jobs.requeue('payment')).rejects.toThrow('would repeat Bank.charge, which has succeeded');
    });

    it('is run again if it says idempotent: true', async () => {
      expect((await pay('checksFirst', chargeThenFail)).ending).toEqual([
        'failed',
        3,
        ['retried', 'retried', 'failed'],
      ]);
    });
  });
});
