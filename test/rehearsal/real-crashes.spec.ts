import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, jest } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { ResilienceModule } from 'nestjs-resilience-starter';
import { JobScheduler } from 'nestjs-resilience-starter/jobs';
import { rehearse, TestJobScheduler } from 'nestjs-resilience-starter/testing';
import { newQueue, tempFolder } from '../jobs/harness.js';
import { bootApp } from '../support/boot.js';
import { describeWith } from '../support/needs.js';
import { eventually, LONG_TEST_MS, LONG_WAIT_MS, startRedis } from '../support/servers.mjs';
import { shopIn } from './fixtures/shop.mjs';

jest.setTimeout(LONG_TEST_MS);

const worldOf = (events: string[], at = (_point: string) => {}) => ({
  add: (event) => events.push(event),
  events: () => events,
  at,
});

function outcomeOf({ state, uncertain, attempts, history, unsettled }: any, events: string[]) {
  const outcomes = history.map(({ outcome }) => outcome);
  return { events, state, uncertain, attempts, history: outcomes, unsettled };
}

async function runInMemory(flow: string, at?) {
  const events: string[] = [];
  const Shop = shopIn(worldOf(events, at));
  const app = await Test.createTestingModule({ imports: [ResilienceModule.forRoot()], providers: [Shop] })
    .overrideProvider(JobScheduler)
    .useClass(TestJobScheduler)
    .compile();
  app.useLogger(false);
  const jobs = app.get<TestJobScheduler>(JobScheduler);
  await jobs.of(Shop)[flow]();
  const [job] = await jobs.runAll();
  await app.close();
  return outcomeOf(job, events);
}

async function rehearsed(flow: string, fault: string) {
  let outcome;
  await rehearse(async () => (outcome = await runInMemory(flow)), { only: fault });
  return outcome;
}

/** A worker dies in the job. Resolves with a function that waits for a second worker to finish it. */
async function killed(flow: string, fault: string, url: string) {
  const file = join(tempFolder(), 'events');
  writeFileSync(file, '');
  const jobs = { url, queue: newQueue(), worker: { lease: '4s' } };
  const argument = JSON.stringify({ jobs, flow, fault, file });
  const child = fork('test/rehearsal/fixtures/doomed-worker.mjs', [argument], { execArgv: [] });
  expect(await once(child, 'exit')).toEqual([null, 'SIGKILL']);

  const events = readFileSync(file, 'utf8').split('\n').slice(0, -1);
  const { app } = await bootApp({ config: { jobs }, providers: [shopIn(worldOf(events))], adapter: 'none' });
  const ended = async () => {
    const job = await app.get(JobScheduler).get('order');
    return ['succeeded', 'failed'].includes(job.state) && job;
  };
  return async () => outcomeOf(await eventually(ended, LONG_WAIT_MS), events);
}

describeWith('redis', 'a rehearsed crash ends as kill -9 at the same point does', () => {
  let redis;

  it.each([
    ['calls', 4],
    ['steps', 4],
    ['atMostOnce', 2],
    ['flagFirst', 2],
  ])('in the job %s', async (flow, count) => {
    redis ??= await startRedis();
    const points: string[] = [];
    await runInMemory(flow, (point) => points.push(point));
    expect(points).toHaveLength(count);

    const recoveries: any[] = [];
    for (const point of points) recoveries.push(await killed(flow, point, redis.url));
    for (const [index, point] of points.entries()) {
      const real = await recoveries[index]();
      expect(real.history).toContain('interrupted');
      expect({ point, ...(await rehearsed(flow, point)) }).toEqual({ point, ...real });
    }
  });
});
