import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { newQueue, STORES } from '../jobs/harness.js';
import { startReplica } from '../jobs/replicas.js';
import { unpack } from './archives.mjs';

let build;
beforeAll(() => {
  // Inside the project, where it finds its packages.
  mkdirSync('.data', { recursive: true });
  build = mkdtempSync('.data/release-');
  unpack('test/release/0.2.0/build.tar.xz', build);
});
afterAll(() => rmSync(build, { recursive: true }));

for (const name of ['PostgreSQL', 'Redis'] as const) {
  STORES[name].describe(`a worker of release 0.2.0 on ${name}`, () => {
    it("runs today's plain jobs, and leaves one whose worker was killed in a charge", async () => {
      const jobs = { url: (await STORES[name].start()).url, queue: newQueue(), worker: { lease: '1s' } };
      const killed = await startReplica({ jobs });
      killed.send('enqueue', 'dieInCharge', 'payment');
      await killed.exit;

      const old = await startReplica({ build, jobs });
      await old.reaches('payment', 'delayed');
      const producer = await startReplica({ jobs: { ...jobs, worker: { enabled: false } } });
      await producer.ask('enqueue', 'transfer', 'plain', 1);
      await producer.reaches('plain', 'succeeded');
      expect(old.runs).toEqual(['plain', 'plain']);
      await old.close();

      const today = await startReplica({ jobs });
      expect(await today.reaches('payment', 'failed')).toMatchObject({
        uncertain: true,
        unsettled: [{ step: 'charge' }],
      });
      expect([...killed.runs, ...today.runs]).toEqual(['charge']);
    });
  });
}
