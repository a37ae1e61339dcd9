import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { CircuitBreaker, CircuitBreakerRegistry, ResilienceEvents, ResilienceModule } from '../../index.js';
import { BoundedLog } from '../../events/bounded-log.js';
import { ManualClock, setCircuitState } from '../../testing/index.js';
import { MemoryJobStore } from '../../testing/memory-job-store.js';
import { JobCatalog } from '../job-catalog.js';
import { Job } from '../job.decorator.js';
import { JobOrigins } from '../job-origins.js';
import { JobWorker } from './job-worker.js';

const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];

let app;
afterEach(async () => {
  jest.restoreAllMocks();
  await app.close();
});

/** The real breaker and the real deciding, over a store in memory and a manual clock. */
async function simulate({ seed = 1, options = {}, answer }) {
  const clock = new ManualClock();
  jest.spyOn(Date, 'now').mockImplementation(() => clock.now());
  jest.spyOn(Math, 'random').mockImplementation(() => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647);

  @Injectable()
  class Texts {
    @Job(options)
    @CircuitBreaker({
      name: 'sms',
      minimumNumberOfCalls: 20,
      waitDurationInOpenState: '10s',
      permittedNumberOfCallsInHalfOpenState: 3,
    })
    async send() {
      await new Promise<void>((resolve) => clock.setTimer(resolve, 20));
      answer(clock.now());
    }
  }
  const imports = [ResilienceModule.forRoot({ clock, config: { jobs: { enabled: false } } })];
  app = await Test.createTestingModule({ imports, providers: [Texts] }).compile();
  app.useLogger(false);
  await app.init();
  const catalog = new JobCatalog(app.get(ModuleRef), undefined);
  catalog.discover();

  const jobs = new Map<string, any>();
  const store = new MemoryJobStore(HOUR);
  const [events, log] = [app.get(ResilienceEvents), app.get(BoundedLog)];
  const rules = { classifiers: [], giveUpAfter: 24 * HOUR };
  store.startClaiming(new JobWorker({ store, catalog, events, log, clock, origins: new JobOrigins(), ...rules }));

  const change = store.changeIfUnchanged.bind(store);
  store.changeIfUnchanged = (stored, to: any) => (schedule(jobs.get(stored.id), to.waitMs), change(stored, to));

  function schedule(job, waitMs) {
    job.timer?.cancel();
    job.timer = clock.setTimer(() => void run(job), waitMs);
  }

  async function run(job) {
    const end = (await store.run(job.id))!;
    if (end.action === 'retry') job.attempt++;
    if ('waitMs' in end) schedule(job, end.waitMs);
    else Object.assign(job, { end: end.action, endedAt: clock.now() });
  }

  function enqueue(id: string, waitMs = 0) {
    const job: any = { id, attempt: 1 };
    jobs.set(id, job);
    void store.addIfAbsent({ id, type: 'Texts.send', args: '[]', delay: 0 } as any);
    schedule(job, waitMs);
    return job;
  }
  return { clock, enqueue, circuit: app.get(CircuitBreakerRegistry).get('sms') };
}

function unavailable(headers = {}): never {
  throw Object.assign(new Error('down'), { status: 503, headers });
}

describe('after ten minutes of outage', () => {
  it.each([1, 2, 3])('the last of 100 jobs is sent within 90 s (seed %d)', async (seed) => {
    const { clock, enqueue } = await simulate({ seed, answer: (now) => now < 10 * MINUTE && unavailable() });
    const jobs = Array.from({ length: 100 }, (_, index) => enqueue(`text-${index}`, index * 10));

    await clock.advance(10 * MINUTE + 90 * SECOND);

    expect(jobs.filter(({ end }) => end !== 'complete')).toEqual([]);
  });
});

describe('a job that fails as a probe, each time just before the circuit closes', () => {
  async function probeAgainAndAgain(answer, spells: number) {
    const { clock, enqueue, circuit } = await simulate({ options: { jitter: 0 }, answer });
    const job = enqueue('probe');
    for (let spell = 0; spell < spells; spell++) {
      circuit.forceOpen();
      await clock.advance(15 * SECOND);
      // Half-open, so that the job's next run gets through while the outage is still on.
      setCircuitState(app, 'sms', 'half-open');
      await clock.advance(15 * SECOND);
      circuit.reset();
    }
    return { clock, job };
  }

  it('is retried early, yet its last attempt comes no sooner than it would have', async () => {
    const waitsInSeconds = [3, 9, 27, 81, 243, 729, 2187, 3600, 3600, 3600];
    const { clock, job } = await probeAgainAndAgain(() => unavailable(), 12);

    expect(job).toMatchObject({ attempt: 11 });
    expect(job.end).toBeUndefined();
    await clock.advance(5 * HOUR);

    expect(job).toMatchObject({ end: 'fail', attempt: 11 });
    expect(job.endedAt).toBeGreaterThanOrEqual(waitsInSeconds.reduce((sum, wait) => sum + wait) * SECOND);
  });

  it('is not retried before its Retry-After', async () => {
    const calls: number[] = [];
    const answer = (now) => calls.push(now) && unavailable({ 'retry-after': '120' });

    await probeAgainAndAgain(answer, 12);

    const gaps = calls.slice(1).map((at, index) => at - calls[index]);
    expect(gaps.length).toBeGreaterThan(0);
    expect(Math.min(...gaps)).toBeGreaterThanOrEqual(120 * SECOND);
  });
});
