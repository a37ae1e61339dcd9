import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, it, jest } from '@jest/globals';
import { eventually, LONG_TEST_MS, LONG_WAIT_MS } from '../support/servers.mjs';
import { newQueue, STORES } from './harness.js';
import { startReplica } from './replicas.js';

jest.setTimeout(LONG_TEST_MS);

for (const name of ['PostgreSQL', 'Redis'] as const) {
  STORES[name].describe(`replicas on ${name}`, () => {
    let server;
    beforeAll(async () => {
      server = await STORES[name].start();
    });
    const settings = () => ({ url: server.url, queue: newQueue(), worker: { lease: '2s' } });

    it('enqueue each tick once, through kill -9, a rolling deploy and a restart of the store', async () => {
      const options = { jobs: settings(), recurring: { every: '1s', overlap: 'allow' } };
      const replicas = await Promise.all([1, 2, 3].map(() => startReplica(options)));
      const ticks = () => [...new Set(replicas.flatMap(({ runs }) => runs))].sort();
      const moreTicks = (count, target = ticks().length + count) =>
        eventually(() => ticks().length >= target, LONG_WAIT_MS);

      await moreTicks(2);
      await replicas[0].kill();
      for (const old of replicas.slice(1)) {
        replicas.push(await startReplica(options));
        await old.close();
      }
      await server.stop();
      await sleep(2500);
      await server.start();
      const afterTheOutage = new Date().toISOString();
      await eventually(() => ticks().at(-1)! > afterTheOutage, LONG_WAIT_MS);

      const [first, last] = [ticks()[0], ticks().at(-1)!].map((tick) => Date.parse(tick));
      for (let tick = first; tick <= last; tick += 1000) {
        const time = new Date(tick).toISOString();
        const { history } = await replicas.at(-1)!.reaches(`settle@${time}`, 'succeeded');
        const runs = replicas.flatMap((replica) => replica.runs).filter((ran) => ran === time);
        // Only a run that the kill cut short may be repeated.
        expect(runs.length).toBeLessThanOrEqual(1 + history.length);
      }
      expect(ticks().filter((tick) => !tick.endsWith('.000Z'))).toEqual([]);
    });

    it('run only the third step again when a job is killed after its second', async () => {
      const jobs = { ...settings(), worker: { lease: '5s' } };
      const doomed = await startReplica({ jobs, dieAfter: 'charge' });
      doomed.send('enqueue', 'order', 'o1');
      await doomed.exit;
      const heir = await startReplica({ jobs });

      const { result, history } = await heir.reaches('o1', 'succeeded');

      expect([doomed.runs, heir.runs]).toEqual([['reserve', 'charge'], ['receipt']]);
      expect(result).toEqual([`reserve in ${doomed.pid}`, `charge in ${doomed.pid}`, `receipt in ${heir.pid}`]);
      expect(history.map(({ outcome }) => outcome)).toEqual(['interrupted']);
    });
  });
}
