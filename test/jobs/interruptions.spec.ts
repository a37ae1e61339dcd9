import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it, jest } from '@jest/globals';
import { afterTest } from '../support/cleanup.js';
import { withEmptyDatabase } from '../support/embedded.mjs';
import { describeWith } from '../support/needs.js';
import { eventually, LONG_TEST_MS, LONG_WAIT_MS, startPostgres, startRedis } from '../support/servers.mjs';
import { bootJobs, newQueue, tempFolder } from './harness.js';
import { outcomesOf } from './payments.js';

jest.setTimeout(LONG_TEST_MS);

/** Workers of one queue, each in a process of its own. A test that counts interruptions needs a longer lease. */
function fleetOn(store: object, lease = '1s') {
  const jobs = { ...store, queue: newQueue(), worker: { lease } };
  const runsFile = join(tempFolder(), 'runs');
  writeFileSync(runsFile, '');

  function start(...enqueue: unknown[][]) {
    const child = fork('test/jobs/fixtures/fragile.mjs', [JSON.stringify({ jobs, runsFile, enqueue })], {
      execArgv: [],
    });
    afterTest(() => child.kill('SIGKILL'));
    const ready = new Promise((resolve) => child.once('message', resolve));
    async function get(id: string) {
      await ready;
      child.send(id);
      const [{ job }] = await once(child, 'message');
      return job;
    }
    return { child, ready, get, exit: once(child, 'exit') };
  }

  const runsOf = (id: string) =>
    readFileSync(runsFile, 'utf8')
      .split('\n')
      .filter((line) => line === id).length;
  return { start, runsOf, observe: () => bootJobs(jobs, { providers: [] }) };
}

describeWith(['postgres', 'redis'], 'a run that is cut short', () => {
  let servers;
  beforeAll(async () => {
    servers = (await Promise.all([startPostgres(), startRedis()])).map(({ url }) => ({ url }));
  });

  it('by kill -9 is not repeated when the job is not idempotent, on any store', async () => {
    async function killInMidCharge(store) {
      const { start, runsOf } = fleetOn(store, '5s');
      const killed = start(['charge', 'payment']);
      await eventually(() => runsOf('payment') === 1, LONG_WAIT_MS);
      killed.child.kill('SIGKILL');
      await killed.exit;

      const successor = start();
      await successor.ready;
      await eventually(async () => (await successor.get('payment')).state === 'failed', LONG_WAIT_MS);

      expect(outcomesOf(await successor.get('payment'))).toEqual(['interrupted', 'uncertain']);
      expect(runsOf('payment')).toBe(1);
    }
    await Promise.all([...servers, { url: 'embedded', dataDir: withEmptyDatabase(tempFolder()) }].map(killInMidCharge));
  });

  it('by a job that kills its process fails that job, and none of its nine neighbours', async () => {
    const { start, runsOf, observe } = fleetOn(servers[1]);
    const neighbours = Array.from({ length: 9 }, (_, index) => `neighbour-${index}`);
    const { jobs, reaches } = await observe();
    let worker = start(['poison', 'poison'], ...neighbours.map((id) => ['innocent', id]));

    await eventually(async () => {
      if (worker.child.signalCode) worker = start();
      return (await jobs.get('poison'))?.state === 'failed';
    }, LONG_WAIT_MS);

    for (const id of neighbours) await reaches(id, 'succeeded');
    expect((await jobs.get('poison'))!.history.at(-1)!.error).toContain('Interrupted 3 times while it ran alone');
    // Twice in company, and three times alone.
    expect(runsOf('poison')).toBeLessThanOrEqual(5);

    const runsBefore = runsOf('poison');
    await jobs.requeue('poison');
    await worker.exit;
    expect(runsOf('poison')).toBe(runsBefore + 1);
  });

  it('by its own blocking of the event loop still succeeds, having run at most once on each worker', async () => {
    async function blockPastTheLease(store) {
      const { start, runsOf, observe } = fleetOn(store);
      await start().ready;
      start(['block', 'report', 2500]);

      const { reaches } = await observe();

      expect(await reaches('report', 'succeeded', LONG_WAIT_MS)).toMatchObject({ result: 'done' });
      expect(runsOf('report')).toBeLessThanOrEqual(2);
    }
    await Promise.all(servers.map(blockPastTheLease));
  });

  it('by its own blocking of the event loop still succeeds when it has more to await', async () => {
    async function blockThenSave(store) {
      const { start, observe } = fleetOn(store);
      await start(['blockThenSave', 'report', 1500]).ready;

      const { reaches } = await observe();

      expect(await reaches('report', 'succeeded', LONG_WAIT_MS)).toMatchObject({ result: 'done' });
    }
    await Promise.all(servers.map(blockThenSave));
  });
});
