import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { afterEach, beforeAll, expect, it } from '@jest/globals';
import { classify } from 'nestjs-resilience-starter';
import { JobStoreUnavailableError } from 'nestjs-resilience-starter/jobs';
import { eventually } from '../support/servers.mjs';
import { bootJobs, STORES, untilAborted, Work } from './harness.js';

/** Stands between the app and its store, and can hold every byte as a cut cable does. */
async function startCable(store) {
  const sockets = new Set<any>();
  let cut = false;
  const server = createServer((near) => {
    const far = connect(store.port, '127.0.0.1');
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on('data', (bytes) => to.write(bytes)).on('error', () => {});
      from.on('close', () => to.destroy());
      if (cut) from.pause();
    }
  })
    .listen(0, '127.0.0.1')
    .unref();
  await once(server, 'listening');
  const set = (value) => {
    cut = value;
    for (const socket of sockets) socket[cut ? 'pause' : 'resume']();
  };
  return {
    url: store.url.replace(`:${store.port}`, `:${(server.address() as any).port}`),
    cut: () => set(true),
    mend: () => set(false),
  };
}

for (const name of ['PostgreSQL', 'Redis'] as const) {
  STORES[name].describe(`when ${name} is down`, () => {
    let store;
    beforeAll(async () => {
      store = await STORES[name].start();
    });
    afterEach(() => store.start());

    it('the app starts, says why an enqueue fails, and works once the store is up', async () => {
      await store.stop();
      const { jobs, reaches, metric, logs } = await bootJobs({ url: store.url });

      const error = await jobs
        .of(Work)
        .quick()
        .catch((thrown) => thrown);

      expect(error).toBeInstanceOf(JobStoreUnavailableError);
      expect(error.message).toMatch(/^The job store \(resilience.jobs.url\) is unavailable.*ECONNREFUSED/);
      expect(classify(error).transient).toBe(true);
      expect(await metric('resilience_jobs_store_up')).toBe(0);
      expect(await metric('resilience_jobs', 'state="failed"')).toBe(0);
      expect(logs.filter((line) => line.includes('job store'))).toHaveLength(1);
      await store.start();
      await reaches((await jobs.of(Work).quick()).id, 'succeeded');
    });

    it('a restart loses neither a stored job nor a running one', async () => {
      const { jobs, work, reaches, metric, failures } = await bootJobs({ url: store.url });
      let finish;
      work.behave = () => work.runs.length === 1 && new Promise((resolve) => (finish = resolve));
      await jobs.of(Work, { id: 'running' }).quick();
      await jobs.of(Work, { id: 'soon', delay: '2s' }).quick();
      await jobs.of(Work, { id: 'far', delay: '1d' }).quick();
      await eventually(() => finish !== undefined);
      await eventually(async () => (await metric('resilience_jobs', 'state="running"')) === 1);

      await store.stop();
      finish();
      await expect(jobs.of(Work).quick()).rejects.toMatchObject({ name: 'JobStoreUnavailableError' });
      await eventually(async () => (await metric('resilience_jobs_store_up')) === 0);
      expect(await metric('resilience_jobs', 'state="running"')).toBe(1);
      await store.start();

      await eventually(() => jobs.of(Work, { id: 'after' }).quick());
      for (const id of ['running', 'soon', 'after']) await reaches(id, 'succeeded', 30_000);
      expect(await jobs.get('far')).toMatchObject({ state: 'delayed' });
      expect(failures).toEqual([]);
    });

    it('silence fails every enqueue within seconds, hangs no scrape, and ends the lease', async () => {
      const cable = await startCable(store);
      const { jobs, work, reaches, metric } = await bootJobs({ url: cable.url });
      let aborted!: Promise<unknown>;
      work.behave = () => work.runs.length === 1 && (aborted = untilAborted());
      const { id } = await jobs.of(Work).quick('held');
      await eventually(() => work.runs.length === 1);

      cable.cut();
      const start = performance.now();
      const enqueues = await Promise.allSettled(Array.from({ length: 200 }, () => jobs.of(Work).quick()));

      expect(performance.now() - start).toBeLessThan(12_000);
      expect(new Set(enqueues.map((one: any) => classify(one.reason).transient))).toEqual(new Set([true]));
      await eventually(async () => (await metric('resilience_jobs_store_up')) === 0);
      expect(await aborted).toMatchObject({ name: 'LeaseLostError' });
      cable.mend();
      const { attempts, history } = await reaches(id, 'succeeded', 30_000);
      expect([attempts, history.map(({ outcome }) => outcome)]).toEqual([1, ['interrupted']]);
    });
  });
}
