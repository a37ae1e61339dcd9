import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { CircuitOpenError } from 'nestjs-resilience-starter';
import { bootJobs, STORES, Work } from '../jobs/harness.js';

const BACKLOG = ['a', 'b', 'c'];
/** Two of these outlast a postponement, so one of the backlog is always due. */
const RUN_MS = 600;

for (const [name, store] of Object.entries(STORES)) {
  store.describe(`a backlog that an open circuit keeps postponing on ${name}`, () => {
    it('lets a newer job have its turn', async () => {
      const { url, dataDir } = await store.start();
      const { jobs, work, reaches } = await bootJobs({ url, ...(dataDir && { dataDir }), worker: { concurrency: 1 } });
      let release!: () => void;
      const allEnqueued = new Promise<void>((resolve) => (release = resolve));
      work.behave = async (what) => {
        if (what === 'newer') return;
        await allEnqueued;
        await sleep(RUN_MS);
        throw new CircuitOpenError('sms', 1);
      };

      for (const what of BACKLOG) await jobs.of(Work).quick(what);
      const newer = await jobs.of(Work).patient('newer');
      release();

      await reaches(newer.id, 'succeeded');
      expect(work.runs.slice(0, 4).map(({ args }) => args[0])).toEqual([...BACKLOG, 'newer']);
    });
  });
}
