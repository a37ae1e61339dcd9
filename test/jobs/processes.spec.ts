import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Job } from 'nestjs-resilience-starter/jobs';
import { withEmptyDatabase } from '../support/embedded.mjs';
import { describeWith } from '../support/needs.js';
import { eventually, LONG_TEST_MS, LONG_WAIT_MS, startPostgres, startRedis } from '../support/servers.mjs';
import { bootJobs, newQueue, tempFolder } from './harness.js';

jest.setTimeout(LONG_TEST_MS);

const children: any[] = [];
afterEach(() => children.splice(0).forEach((child) => child.kill('SIGKILL')));

async function startApp(options) {
  const child = fork('test/jobs/fixtures/worker.mjs', [JSON.stringify(options)], { execArgv: [] });
  children.push(child);
  const messages: any[] = [];
  const exit = once(child, 'exit');
  child.on('message', (message) => messages.push(message)).on('error', () => {});
  const says = (key) => eventually(() => messages.find((message) => key in message)?.[key] ?? false, LONG_WAIT_MS);
  await eventually(() => messages.length > 0, LONG_WAIT_MS);
  return { child, messages, says, exit, error: messages[0].error, kill: () => (child.kill('SIGKILL'), exit) };
}

function seeded(seed: number) {
  return () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
}

describeWith('redis', 'an app that is killed five times in an outage, and then loses replies', () => {
  it('sends each of 1,000 accepted texts, and repeats only those that it could not know were sent', async () => {
    const [moment, luck] = [seeded(20_240_607), seeded(77_777)];
    const deliveries = new Map<string, number>();
    let [down, lostReplies] = [true, 0];
    const server = createServer((request, response) => {
      if (down) return void response.writeHead(503).end();
      const id = request.url!.slice(1);
      deliveries.set(id, (deliveries.get(id) ?? 0) + 1);
      if (luck() >= 0.05) return void setTimeout(() => response.end(), 20);
      lostReplies++;
      response.destroy();
    })
      .listen(0, '127.0.0.1')
      .unref();
    await once(server, 'listening');
    const jobs = { url: (await startRedis()).url, queue: newQueue() };
    const options = { jobs, provider: `http://127.0.0.1:${(server.address() as any).port}` };
    const ids = Array.from({ length: 1000 }, (_, index) => `text-${index}`);
    const unaccepted = new Set(ids);

    for (let life = 0; life <= 5; life++) {
      const app = await startApp(options);
      app.child.on('message', ({ stored }: any) => unaccepted.delete(stored));
      for (const id of unaccepted) app.child.send({ method: 'send', id });
      if (life === 2) {
        await eventually(() => unaccepted.size === 0);
        down = false;
      }
      if (life === 5) break;
      // The first two die while accepting, and the others while sending.
      const progress = () => (life < 2 ? ids.length - unaccepted.size : deliveries.size);
      const dieAt = Math.min(progress() + 20 + moment() * 150, 900);
      await eventually(() => progress() >= dieAt);
      await app.kill();
    }

    const observer = await bootJobs(jobs, { providers: [] });
    await eventually(
      async () => (await observer.metric('resilience_jobs', 'state="succeeded"')) === 1000,
      LONG_WAIT_MS,
    );
    expect([...deliveries.keys()].sort()).toEqual(ids.toSorted());
    expect(lostReplies).toBeGreaterThan(0);
    let interrupted = 0;
    for (const id of ids) {
      const { history } = (await observer.jobs.get(id))!;
      const unsure = history.filter(
        ({ outcome, error }) => outcome === 'interrupted' || error.includes('fetch failed'),
      );
      expect(deliveries.get(id)).toBeLessThanOrEqual(1 + unsure.length);
      interrupted += unsure.filter(({ outcome }) => outcome === 'interrupted').length;
    }
    expect(interrupted).toBeGreaterThan(0);
  });
});

describeWith(['postgres', 'redis'], 'a worker in a process of its own', () => {
  it('loses its job to another when frozen; on waking its signal aborts and its result is not stored', async () => {
    @Injectable()
    class Successor {
      @Job({ type: 'hold' })
      async hold() {
        return 'in time';
      }
    }
    async function freezeOn({ url }) {
      const jobs = { url, queue: newQueue() };
      const frozen = await startApp({ jobs });
      frozen.child.send({ method: 'hold', id: 'held' });
      await frozen.says('holding');
      frozen.child.kill('SIGSTOP');
      const frozenAt = Date.now();

      const other = await bootJobs(jobs, { providers: [Successor] });
      const taken = await other.reaches('held', 'succeeded', LONG_WAIT_MS);
      expect(taken.history).toMatchObject([{ outcome: 'interrupted' }]);
      expect(taken.history[0].at - frozenAt).toBeLessThan(20_000);
      frozen.child.kill('SIGCONT');

      expect(await frozen.says('aborted')).toBe('LeaseLostError');
      frozen.child.send({ close: true });
      await frozen.exit;
      expect(await other.jobs.get('held')).toEqual({ ...taken, result: 'in time' });
    }
    await Promise.all((await Promise.all([startPostgres(), startRedis()])).map(freezeOn));
  });

  it('exits by itself after closing, even with its store down', async () => {
    async function closeOn(store, downForMs: number) {
      const app = await startApp({ jobs: { url: store.url } });
      app.child.send({ method: 'send', id: 'any' });
      await app.says('stored');
      await store.stop();
      await sleep(downForMs);

      app.child.send({ close: true });

      expect(await Promise.race([app.exit, sleep(15_000, 'still running', { ref: false })])).toEqual([0, null]);
    }
    // Redis's clients pass through several states as they try to reconnect, and each must let go.
    const onRedis = [0, 100, 1500, 2500].map(async (downForMs) => closeOn(await startRedis(), downForMs));
    await Promise.all([closeOn(await startPostgres(), 1500), ...onRedis]);
  });
});

describe('the embedded store', () => {
  it('is refused to a second process, and is free with its jobs the moment the first is killed', async () => {
    const dataDir = withEmptyDatabase(tempFolder());
    const jobs = { url: 'embedded', dataDir, queue: newQueue(), worker: { enabled: false } };
    const first = await startApp({ jobs });
    first.child.send({ method: 'send', id: 'kept' });
    await first.says('stored');

    await expect(bootJobs(jobs)).rejects.toThrow(/data-dir: cannot open .* another process is using it/);
    await first.kill();

    expect(await (await bootJobs(jobs)).jobs.get('kept')).toMatchObject({ state: 'waiting' });
  });
});

describe('a package that is not installed', () => {
  it.each([
    ['bullmq', { url: 'postgres://127.0.0.1:1/app' }, 'bullmq@6.9'],
    ['ioredis', { url: 'redis://127.0.0.1:1' }, 'ioredis@5'],
    ['@electric-sql/pglite', { url: 'embedded', dataDir: tempFolder() }, '@electric-sql/pglite@0.6'],
  ])('fails the start with the command that installs %s', async (missing, jobs, packages) => {
    const { error, exit } = await startApp({ jobs, missing });

    expect(error).toContain(`Run: npm install ${packages}`);
    await exit;
  });
});
