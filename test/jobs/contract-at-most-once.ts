import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { PermanentError } from 'nestjs-resilience-starter';
import { Recurring, step } from 'nestjs-resilience-starter/jobs';
import { eventually, LONG_TEST_MS, LONG_WAIT_MS } from '../support/servers.mjs';
import { failWith, Work } from './harness.js';
import { Bank, outcomesOf, PAYMENTS, Payments, startProvider } from './payments.js';

/** What every store promises of work that must not happen twice. */
export function describeAtMostOnce(boot) {
  it('charges once when the provider took the charge and then failed, whatever its Retry-After says', async () => {
    const { jobs, reaches, logs } = await boot({}, PAYMENTS);
    async function pay(method: string, ...answers) {
      const provider = await startProvider(...answers);
      const job = await (await jobs.of(Payments, { id: `${method} ${answers[0]}` })[method](provider.url)).wait('20s');
      return [job.state, provider.charges, outcomesOf(job)];
    }

    expect(await pay('withoutRetries', 504)).toEqual(['failed', 1, ['failed']]);
    expect(await pay('once', 504)).toEqual(['failed', 1, ['uncertain']]);
    expect(await pay('once', 'drop')).toEqual(['failed', 1, ['uncertain']]);
    expect(await pay('plain', 504)).toEqual(['failed', 1, ['uncertain']]);
    expect(await pay('onceAtBank', 402)).toEqual(['failed', 1, ['failed']]);
    expect(await pay('onceAtBank', 429, 429, 429, 429)).toEqual(['succeeded', 1, ['postponed']]);
    expect(logs.join()).toContain('"once 504" failed on attempt 1, and may have had its effect');

    expect(await jobs.requeue('once 504')).toBe(true);
    expect(outcomesOf(await reaches('once 504', 'succeeded'))).toEqual(['uncertain']);
  });

  it(
    'requeues all failed jobs but the uncertain ones, even behind more than a page of those',
    async () => {
      const config = { instances: { 'Work.patient': { idempotent: false } } };
      const { jobs, work, failures, reaches } = await boot(config);
      work.behave = failWith(new PermanentError('no'));
      await Promise.all(Array.from({ length: 101 }, (_, id) => jobs.of(Work, { id }).patient()));
      await eventually(() => failures.length === 101, LONG_WAIT_MS);
      await jobs.of(Work, { id: 'certain' }).quick();
      await reaches('certain', 'failed');
      work.behave = () => 'done';

      expect(await jobs.requeueFailed()).toBe(1);

      await reaches('certain', 'succeeded');
      expect(work.runs).toHaveLength(103);
    },
    LONG_TEST_MS,
  );

  it(
    'charges once, and requeues each job, when two operators requeue all while the charges time out',
    async () => {
      const { jobs, work, failures } = await boot();
      const [ids, charged] = [Array.from({ length: 120 }, (_, id) => id), [] as number[]];
      work.behave = failWith(new PermanentError('no'));
      await Promise.all(ids.map((id) => jobs.of(Work, { id }).quick(id)));
      await eventually(() => failures.length === ids.length, LONG_WAIT_MS);
      const timeOut = (id) => charged.push(id) && failWith(Object.assign(new Error('timeout'), { status: 504 }))();
      work.behave = (id) => step('charge', () => timeOut(id), { idempotent: false });

      const counts = await Promise.all([0, 30, 100].map((ms) => sleep(ms).then(() => jobs.requeueFailed())));

      await eventually(() => failures.length === 2 * ids.length, LONG_WAIT_MS);
      expect(charged.sort((a, b) => a - b)).toEqual(ids);
      expect(counts[0] + counts[1] + counts[2]).toBe(ids.length);
    },
    LONG_TEST_MS,
  );

  it('skips the ticks after an uncertain one until that is settled', async () => {
    const ticks: string[] = [];
    class Payouts {
      @Recurring({ id: 'payout', every: 100 })
      async pay(tick: string) {
        const error = ticks.length === 0 ? new Error('no answer') : new PermanentError('declined');
        await step('pay', () => ticks.push(tick) && failWith(error)(), { idempotent: false });
      }
    }
    const { jobs, logs, failures, metric } = await boot({}, { providers: [Payouts] });
    await eventually(() => failures.length === 1);
    const linesBefore = logs.length;
    await eventually(() => logs.slice(linesBefore).filter((line) => line.includes('skips its tick')).length > 1);
    expect(ticks).toHaveLength(1);

    expect(await jobs.resolve(failures[0].id, {})).toBe(true);

    await eventually(() => ticks.length > 1);
    expect(ticks[1]).not.toBe(ticks[0]);
    await eventually(async () => (await metric('resilience_jobs_schedule_last_success_timestamp_seconds')) > 0);
  });

  it('does not hand back a charge that a shutdown cut short', async () => {
    const first = await boot({}, { ...PAYMENTS, config: { shutdown: { grace: '50ms' } } });
    const provider = await startProvider('hang');
    await first.jobs.of(Payments, { id: 'once' }).once(provider.url);
    await eventually(() => provider.charges === 1);

    await first.app.close();

    const second = await boot({ queue: first.queue }, { providers: [Bank, Payments] });
    expect(outcomesOf(await second.reaches('once', 'failed'))).toEqual(['uncertain']);
    expect(provider.charges).toBe(1);
  });
}
