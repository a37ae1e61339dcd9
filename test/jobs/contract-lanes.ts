import { expect, it } from '@jest/globals';
import { PermanentError } from 'nestjs-resilience-starter';
import { Job } from 'nestjs-resilience-starter/jobs';
import { eventually } from '../support/servers.mjs';
import { newQueue } from './harness.js';

/** One version of an app, whose reports are in the given lane. */
export function officeWith(queue: string | undefined, behave: (id: string) => unknown = () => undefined) {
  class Office {
    @Job({ queue })
    async report(id: string) {
      return behave(id);
    }

    @Job()
    async remind() {}
  }
  return Office;
}

export function describeLanes(boot) {
  it('runs a job while another lane is full, and finds, requeues and cancels one with no word of its lane', async () => {
    const running: string[] = [];
    let release;
    const released = new Promise((resolve) => (release = resolve));
    let isBroken = true;
    const Office = officeWith('reports', async (id) => {
      running.push(id);
      await released;
      if (isBroken) throw new PermanentError('No ledger');
    });
    const settings = { worker: { concurrency: 1 }, queues: { reports: { concurrency: 2 }, typo: {} } };
    const { jobs, reaches, metric, queue, logs } = await boot(settings, { providers: [Office] });
    for (const id of ['a', 'b', 'c', 'd']) await jobs.of(Office, { id }).report(id);
    await eventually(() => running.length === 2);

    await jobs.of(Office, { id: 'reminder' }).remind();
    await reaches('reminder', 'succeeded');

    expect(running).toHaveLength(2);
    await eventually(async () =>
      expect(await metric('resilience_jobs', `name="${queue}/reports"`, 'state="waiting"')).toBe(2),
    );
    expect(await metric('resilience_jobs', `name="${queue}"`, 'state="waiting"')).toBe(0);
    expect(logs).toContain('warn: resilience.jobs.queues.typo is the queue of no @Job here');
    await expect(jobs.of(Office, { id: 'c' }).remind()).rejects.toThrow('belongs to a Office.report job');
    await expect(jobs.of(Office, { id: 'reminder' }).report('x')).rejects.toThrow('belongs to a Office.remind job');

    expect(await jobs.cancel('d')).toBe(true);
    release();
    for (const id of ['a', 'b', 'c']) await reaches(id, 'failed');
    isBroken = false;
    expect([await jobs.requeue('a'), await jobs.requeueFailed()]).toEqual([true, 2]);
    for (const id of ['a', 'b', 'c']) await reaches(id, 'succeeded');
  });

  it('strands nothing, and repeats nothing, when a method moves to another lane', async () => {
    const queue = newQueue();
    const Before = officeWith('reports');
    const before = await boot({ queue, worker: { enabled: false } }, { providers: [Before] });
    await before.jobs.of(Before, { id: 'stored' }).report('stored');
    await before.app.close();

    const runs: string[] = [];
    const After = officeWith('exports', (id) => void runs.push(id));
    const { jobs, reaches } = await boot({ queue }, { providers: [After] });
    await jobs.of(After, { id: 'stored' }).report('again');
    await jobs.of(After, { id: 'new' }).report('new');

    await reaches('stored', 'succeeded');
    await reaches('new', 'succeeded');
    expect(runs.sort()).toEqual(['new', 'stored']);
  });
}
