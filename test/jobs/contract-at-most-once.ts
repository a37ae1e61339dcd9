import { expect, it } from '@jest/globals';
import { PermanentError } from 'nestjs-resilience-starter';
import { eventually } from '../support/servers.mjs';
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

  it('requeues all failed jobs but the uncertain ones, even behind more than a page of those', async () => {
    const config = { instances: { 'Work.patient': { idempotent: false } } };
    const { jobs, work, failures, reaches } = await boot(config);
    work.behave = failWith(new PermanentError('no'));
    await Promise.all(Array.from({ length: 101 }, (_, id) => jobs.of(Work, { id }).patient()));
    await eventually(() => failures.length === 101);
    await jobs.of(Work, { id: 'certain' }).quick();
    await reaches('certain', 'failed');
    work.behave = () => 'done';

    expect(await jobs.requeueFailed()).toBe(1);

    await reaches('certain', 'succeeded');
    expect(work.runs).toHaveLength(103);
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
