import { expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import fc from 'fast-check';
import { createPipeline, ResilienceModule } from 'nestjs-resilience-starter';
import { Job, JobScheduler } from 'nestjs-resilience-starter/jobs';
import { ManualClock, TestJobScheduler } from 'nestjs-resilience-starter/testing';
import { captureWarnings, errorWith } from '../support/harness.js';

const { MODEL_RUNS = 300, MODEL_SEED = 1 } = process.env;
const clock = new ManualClock();
const sleep = (ms) => new Promise<void>((resolve) => (ms === 0 ? resolve() : clock.setTimer(resolve, ms)));
const refusedConnection = () => errorWith({ code: 'ECONNREFUSED' });

/** How the provider answers. It never succeeds: work that fails after a success is retried, with a warning. */
const REPLIES = {
  'refuses the connection': { charges: false, error: refusedConnection },
  'answers 429': { charges: false, error: () => errorWith({ status: 429, retryAfterMs: 20 }) },
  'answers 504': { charges: true, error: () => errorWith({ status: 504 }) },
  'answers 504 with Retry-After': { charges: true, error: () => errorWith({ status: 504, retryAfterMs: 20 }) },
  'drops the connection': { charges: true, error: () => errorWith({ code: 'ECONNRESET' }) },
};

/** What the code of a layer does with the call under it. */
const HANDLINGS = {
  passes: (call) => call(),
  wraps: (call) => call().catch((cause) => Promise.reject(new Error('wrapped', { cause }))),
  replaces: (call) => call().catch(() => Promise.reject(refusedConnection())),
  'replaces with a 429': (call) => call().catch(() => Promise.reject(errorWith({ status: 429, retryAfterMs: 20 }))),
  'fails beside it': (call) => Promise.all([call(), sleep(15).then(() => Promise.reject(refusedConnection()))]),
  'forgets it and fails': (call) => (call().catch(() => {}), Promise.reject(refusedConnection())),
};

const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const time = fc.constantFrom(0, 10, 40, 200);
const guards = {
  timeLimit: maybe(fc.record({ duration: fc.constantFrom(5, 25, 100) })),
  circuitBreaker: maybe(fc.record({ minimumNumberOfCalls: fc.constant(1), waitDurationInOpenState: time })),
  concurrencyLimit: maybe(fc.record({ limit: fc.constant(1) })),
};
const retry = (idempotent) =>
  fc.record({
    maxRetries: fc.integer({ min: 1, max: 2 }),
    delay: time,
    retryExhausted: fc.boolean(),
    includes: maybe(fc.constant(['Error', 'CircuitOpenError'])),
    idempotent,
  });

const scenario = fc.record({
  entry: fc.constantFrom('method', 'route', 'job'),
  layers: fc.array(
    fc.record({
      policies: fc.record({ ...guards, retry: maybe(retry(fc.constantFrom(undefined, undefined, false))) }),
      workBefore: time,
      handling: fc.constantFrom(...Object.keys(HANDLINGS)),
    }),
    { maxLength: 3 },
  ),
  chargePolicies: fc.record({ ...guards, retry: retry(fc.constant(false)) }),
  replies: fc.array(fc.record({ how: fc.constantFrom(...Object.keys(REPLIES)), after: time }), { minLength: 1 }),
});

function build({ layers, chargePolicies, replies }) {
  const provider = { requests: 0, charges: 0 };
  const pipeline = (name, policies) => createPipeline({ name, clock, ...policies });

  const guardedCharge = pipeline('charge', chargePolicies);
  const charge = () =>
    guardedCharge.execute(async () => {
      const { how, after } = replies[provider.requests++ % replies.length];
      if (REPLIES[how].charges) provider.charges++;
      await sleep(after);
      throw REPLIES[how].error();
    });

  const wrap = (inner, { policies, workBefore, handling }, depth) => {
    const guarded = pipeline(`layer${depth}`, policies);
    return () => guarded.execute(() => sleep(workBefore).then(() => HANDLINGS[handling](inner)));
  };
  return { provider, pay: layers.reduceRight(wrap, charge) };
}

@Controller()
class Shop {
  order = 0;
  pay: () => Promise<unknown> = async () => {};

  @Get('pay')
  route() {
    return this.pay();
  }

  @Job({ retries: 2 })
  async job(order: number) {
    // `requeueFailed` brings back the jobs of earlier scenarios too.
    if (order === this.order) await this.pay();
  }
}

async function bootShop() {
  const config = { retry: { instances: { pay: { delay: 10 } } }, routes: [{ match: 'GET /pay', retry: 'pay' }] };
  const module = await Test.createTestingModule({
    imports: [ResilienceModule.forRoot({ config, clock })],
    controllers: [Shop],
  })
    .overrideProvider(JobScheduler)
    .useClass(TestJobScheduler)
    .compile();
  const app = module.createNestApplication({ logger: false });
  await app.listen(0, '127.0.0.1');
  return app;
}

async function untilAllIsOver(promise: Promise<unknown>) {
  let isAnswered = false;
  void promise.catch(() => {}).then(() => (isAnswered = true));
  while (!isAnswered || clock.pendingTimers > 0) await clock.advance(1000);
}

it('however retries, limits, breakers, routes and jobs are nested, a charge is made at most once', async () => {
  captureWarnings();
  const app = await bootShop();
  const shop = app.get(Shop);
  const jobs = app.get<TestJobScheduler>(JobScheduler);
  const url = await app.getUrl();
  const entries = {
    method: () => shop.pay(),
    route: async () => (await fetch(`${url}/pay`)).text(),
    async job() {
      await jobs.of(Shop).job(shop.order);
      // A postponed job runs again with each further call.
      for (let round = 0; round < 3; round++) await jobs.runAll();
      await jobs.requeueFailed();
      await jobs.runAll();
    },
  };

  let chargedAfterRetries = 0;
  const atMostOnce = fc.asyncProperty(scenario, async (given) => {
    const { provider, pay } = build(given);
    shop.pay = pay;
    shop.order++;
    await untilAllIsOver(entries[given.entry]());
    if (provider.charges === 1 && provider.requests > 1) chargedAfterRetries++;
    return provider.charges <= 1;
  });
  await fc.assert(atMostOnce, { numRuns: Number(MODEL_RUNS), seed: Number(MODEL_SEED) }).finally(() => app.close());

  // Never retrying at all would pass too.
  expect(chargedAfterRetries).toBeGreaterThan(Number(MODEL_RUNS) / 20);
}, 600_000);
