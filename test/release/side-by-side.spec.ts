import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { newQueue, STORES } from '../jobs/harness.js';
import { startReplica } from '../jobs/replicas.js';
import { eventually } from '../support/servers.mjs';
import { unpack } from './archives.mjs';
import { RELEASES } from './releases.mjs';

describe.each<string>(RELEASES)("release %s beside today's build", (version) => {
  let build;
  beforeAll(() => {
    // Inside the project, where it finds its packages.
    mkdirSync('.data', { recursive: true });
    build = mkdtempSync('.data/release-');
    unpack(`test/release/${version}/build.tar.xz`, build);
  });
  afterAll(() => rmSync(build, { recursive: true }));

  for (const name of ['PostgreSQL', 'Redis'] as const) {
    STORES[name].describe(`on ${name}`, () => {
      let url;
      beforeAll(async () => {
        ({ url } = await STORES[name].start());
      });

      it("runs the other's jobs and ticks once each, and reads what the other has stored", async () => {
        const jobs = { url, queue: newQueue(), worker: { concurrency: 2 } };
        const old = await startReplica({ build, jobs });
        const ticking = await startReplica({ jobs, recurring: { every: 200, overlap: 'allow' } });
        const ids = Array.from({ length: 60 }, (_, n) => `t${n}`);

        // Both are asked for each id, and each job fails once.
        await Promise.all(ids.flatMap((id) => [old, ticking].map((one) => one.ask('enqueue', 'transfer', id, 1))));
        await ticking.ask('enqueue', 'order', 'with-steps');
        await eventually(() => old.runs.some((ran) => ran.endsWith('Z')));

        const views = await Promise.all(
          ids.map((id) => Promise.all([old, ticking].map((one) => one.reaches(id, 'succeeded')))),
        );
        for (const [asOld, asNew] of views) expect(asOld).toEqual(asNew);
        const transfers = [old, ticking].map(({ runs }) => runs.filter((ran) => ids.includes(ran)));
        expect(transfers.flat().sort()).toEqual([...ids, ...ids].sort());
        expect(Math.min(...transfers.map(({ length }) => length))).toBeGreaterThan(0);
        expect((await old.reaches('with-steps', 'succeeded')).result).toHaveLength(3);
      });

      it('leaves jobs that run from the default lane, after their method has moved to another', async () => {
        const jobs = { url, queue: newQueue() };
        const old = await startReplica({ build, jobs: { ...jobs, worker: { enabled: false } } });
        await old.ask('enqueue', 'transfer', 'before');
        const moved = await startReplica({ jobs, lane: 'transfers' });

        await moved.ask('enqueue', 'transfer', 'before');
        await moved.ask('enqueue', 'transfer', 'after');

        await moved.reaches('before', 'succeeded');
        await moved.reaches('after', 'succeeded');
        expect(moved.runs.sort()).toEqual(['after', 'before']);
      });
    });
  }
});
