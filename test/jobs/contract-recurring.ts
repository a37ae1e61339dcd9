import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { PermanentError } from 'nestjs-resilience-starter';
import { Job, Recurring, step } from 'nestjs-resilience-starter/jobs';
import { eventually } from '../support/servers.mjs';
import { newQueue, Work } from './harness.js';

const EVERY = 500;

export function describeRecurringAndSteps(boot) {
  it('runs nothing for the time before a first start, and after downtime does what `missed` says', async () => {
    const ticks = { once: [], skip: [], all: [] } as Record<string, number[]>;
    class Ledger {
      @Recurring({ id: 'once', every: EVERY, overlap: 'allow' })
      async once(tick: string) {
        ticks.once.push(Date.parse(tick));
      }

      @Recurring({ id: 'skip', every: EVERY, missed: 'skip' })
      async skip(tick: string) {
        ticks.skip.push(Date.parse(tick));
      }

      @Recurring({ id: 'all', every: EVERY, missed: 'run-all' })
      @Job({ queue: 'ledger' })
      async all(tick: string) {
        ticks.all.push(Date.parse(tick));
      }
    }
    const [queue, firstStart] = [newQueue(), Date.now()];
    const first = await boot({ queue }, { providers: [Ledger] });
    await eventually(() => ticks.once.length * ticks.skip.length * ticks.all.length > 0);
    await first.app.close();
    const stoppedAt = Date.now();
    await sleep(4 * EVERY);

    const notYetStarted = Date.now();
    const { logs, metric } = await boot({ queue }, { providers: [Ledger] });
    const startedAt = Date.now();
    await eventually(() => [ticks.once, ticks.skip, ticks.all].every((all) => Math.max(...all) > startedAt + EVERY));

    const inDowntime = (all) => all.filter((tick) => tick > stoppedAt && tick <= notYetStarted);
    expect(Math.min(...ticks.once, ...ticks.skip, ...ticks.all)).toBeGreaterThan(firstStart);
    expect(inDowntime(ticks.skip)).toEqual([]);
    expect(inDowntime(ticks.once).length).toBeLessThanOrEqual(1);
    expect(ticks.once.filter((tick) => tick > stoppedAt && tick <= startedAt).length).toBeGreaterThan(0);
    expect(inDowntime(ticks.all).length).toBeGreaterThanOrEqual(4);
    expect(ticks.all).toEqual([...new Set(ticks.all)].sort((a, b) => a - b));
    expect(logs.join()).toMatch(/Schedule once has missed ticks since \S+; the latest runs/);

    const seconds = (series) => metric(`resilience_jobs_schedule_${series}_timestamp_seconds`, 'name="once"');
    await eventually(async () => expect(await seconds('last_success')).toBeGreaterThan(notYetStarted / 1000));
    expect(((await seconds('next_due')) * 1000) % EVERY).toBe(0);
  });

  it('skips ticks while the job before is unfinished unless they may overlap, and counts the schedule as late', async () => {
    const started: string[] = [];
    let release;
    const released = new Promise((resolve) => (release = resolve));
    class Ledger {
      @Recurring({ every: EVERY })
      async careful() {
        started.push('careful');
        await released;
      }

      @Recurring({ every: EVERY, overlap: 'allow' })
      async eager() {
        started.push('eager');
        await released;
      }
    }
    const { logs, metric } = await boot({ worker: { concurrency: 200 } }, { providers: [Ledger] });
    const count = (name) => started.filter((one) => one === name).length;
    const lateSeconds = () => metric('resilience_jobs_schedule_late_seconds', 'name="Ledger.careful"');

    await eventually(async () => count('eager') >= 4 && (await lateSeconds()) > 2);
    expect(count('careful')).toBe(1);
    expect(logs.join()).toMatch(/Schedule Ledger.careful skips its tick of \S+ the job before it is unfinished/);

    release();
    await eventually(async () => count('careful') > 1 && (await lateSeconds()) < 2);
  });

  it('keeps a finished step through a retry and a requeue, and out of the history', async () => {
    const { jobs, work, reaches } = await boot();
    const charges: unknown[] = [];
    const errors = [new Error('Mail is down'), new PermanentError('No address')];
    work.behave = async () => {
      const charge = await step('charge', () => ({ id: charges.push('charged'), note: 'a\0b' }));
      await step('receipt', () => (errors.length > 0 ? Promise.reject(errors.shift()) : undefined));
      return charge;
    };

    await jobs.of(Work, { id: 'order' }).quick();
    await reaches('order', 'failed');
    await jobs.requeue('order');

    const { result, history } = await reaches('order', 'succeeded');
    expect([charges.length, result]).toEqual([1, { id: 1, note: 'a\0b' }]);
    expect(history.map(({ outcome }) => outcome)).toEqual(['retried', 'failed']);
  });
}
