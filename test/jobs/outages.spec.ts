import { afterEach, beforeAll, expect, it, jest } from '@jest/globals';
import { classify } from 'nestjs-resilience-starter';
import { JobStoreUnavailableError } from 'nestjs-resilience-starter/jobs';
import { startProxy } from '../faults/proxy.mjs';
import { afterTest } from '../support/cleanup.js';
import { probe } from '../support/health.js';
import { eventually, LONG_TEST_MS, LONG_WAIT_MS } from '../support/servers.mjs';
import { bootJobs, STORES, untilAborted, Work } from './harness.js';

jest.setTimeout(LONG_TEST_MS);

for (const name of ['PostgreSQL', 'Redis'] as const) {
  STORES[name].describe(`when ${name} is down`, () => {
    let store;
    beforeAll(async () => {
      store = await STORES[name].start();
    });
    afterEach(() => store.start());

    it('the app starts and is ready, says why an enqueue fails, and works once the store is up', async () => {
      await store.stop();
      const { jobs, reaches, metric, logs, url } = await bootJobs({ url: store.url });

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
      expect((await probe(url)).code).toBe(200);
      await store.start();
      await reaches((await jobs.of(Work).quick()).id, 'succeeded');
      expect(await metric('resilience_jobs_store_outages_total')).toBe(1);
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
      for (const id of ['running', 'soon', 'after']) await reaches(id, 'succeeded', LONG_WAIT_MS);
      expect(await jobs.get('far')).toMatchObject({ state: 'delayed' });
      expect(failures).toEqual([]);
    });

    it('silence fails every enqueue, hangs no scrape, and ends the lease', async () => {
      const proxy = await startProxy(store);
      afterTest(proxy.close);
      const { jobs, work, reaches, metric } = await bootJobs({ url: proxy.url, worker: { lease: '3s' } });
      let aborted!: Promise<unknown>;
      work.behave = () => work.runs.length === 1 && (aborted = untilAborted());
      const { id } = await jobs.of(Work).quick('held');
      await eventually(() => work.runs.length === 1);

      proxy.stall();
      const enqueues = await Promise.allSettled(Array.from({ length: 200 }, () => jobs.of(Work).quick()));

      expect(new Set(enqueues.map((one: any) => classify(one.reason).transient))).toEqual(new Set([true]));
      await eventually(async () => (await metric('resilience_jobs_store_up')) === 0);
      expect(await aborted).toMatchObject({ name: 'LeaseLostError' });
      proxy.resume();
      const { attempts, history } = await reaches(id, 'succeeded', LONG_WAIT_MS);
      expect([attempts, history.map(({ outcome }) => outcome)]).toEqual([1, ['interrupted']]);
    });
  });
}
