import { expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import fc from 'fast-check';
import { classify, createPipeline, ResilienceModule } from 'nestjs-resilience-starter';
import { Job, JobScheduler } from 'nestjs-resilience-starter/jobs';
import { ManualClock, TestJobScheduler } from 'nestjs-resilience-starter/testing';
import { Effect } from '../../libs/resilience/src/core/engine/effects.js';
import { inheritedSignal, sendAsEffect } from '../../libs/resilience/src/core/outgoing.js';
import { captureWarnings, errorWith } from '../support/harness.js';

const { MODEL_RUNS = 600, MODEL_SEED = 1 } = process.env;
const clock = new ManualClock();
const sleep = (ms) => new Promise<void>((resolve) => (ms === 0 ? resolve() : clock.setTimer(resolve, ms)));
const refusedConnection = () => errorWith({ code: 'ECONNREFUSED' });
const failing = (fields) => () => Promise.reject(errorWith(fields));

const REPLIES = {
  succeeds: { charges: true, reply: async () => 'paid' },
  declines: { charges: false, reply: failing({ status: 402 }) },
  'refuses the connection': { charges: false, reply: failing({ code: 'ECONNREFUSED' }) },
  'answers 429': { charges: false, reply: failing({ status: 429, retryAfterMs: 20 }) },
  'answers 504': { charges: true, reply: failing({ status: 504 }) },
  'answers 504 with Retry-After': { charges: true, reply: failing({ status: 504, retryAfterMs: 20 }) },
  'drops the connection': { charges: true, reply: failing({ code: 'ECONNRESET' }) },
  'hangs for an hour': { charges: true, reply: () => sleep(3_600_000).then(failing({ code: 'ECONNRESET' })) },
};

/** What the code of a layer does with the call under it. */
const HANDLINGS = {
  passes: (call) => call(),
  wraps: (call) => call().catch((cause) => Promise.reject(new Error('wrapped', { cause }))),
  replaces: (call) => call().catch(failing({ code: 'ECONNREFUSED' })),
  'replaces with a 429': (call) => call().catch(failing({ status: 429, retryAfterMs: 20 })),
  'fails after it': (call) => call().then(failing({ code: 'ECONNREFUSED' })),
  'fails beside it': (call) => Promise.all([call(), sleep(15).then(failing({ code: 'ECONNREFUSED' }))]),
  'forgets it and fails': (call) => (call().catch(() => {}), Promise.reject(refusedConnection())),
};

/** The idempotency key of the nth request. */
const KEYS = {
  'marked call': undefined,
  'request with no key': () => undefined,
  'request with its own key': () => 'payment',
  'request with a new key': (n) => `key-${n}`,
};

const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const time = fc.constantFrom(0, 10, 40, 200);
const guards = {
  timeLimit: maybe(fc.record({ duration: fc.constantFrom(5, 25, 100) })),
  circuitBreaker: maybe(fc.record({ minimumNumberOfCalls: fc.constant(1), waitDurationInOpenState: time })),
  concurrencyLimit: maybe(fc.record({ limit: fc.constant(1) })),
};
const retry = fc.record({
  maxRetries: fc.integer({ min: 1, max: 2 }),
  delay: time,
  retryExhausted: fc.boolean(),
  includes: maybe(fc.constant(['Error', 'CircuitOpenError'])),
});
const hedge = fc.record({
  delay: fc.constantFrom(5, 30),
  maxHedges: fc.integer({ min: 1, max: 2 }),
  budget: fc.constant('100%'),
});

const scenario = fc.record({
  entry: fc.constantFrom('method', 'route', 'job'),
  effect: fc.constantFrom(...Object.keys(KEYS)),
  layers: fc.array(
    fc.record({
      policies: fc.record({ ...guards, retry: maybe(retry), hedge: maybe(hedge) }),
      paysElsewhere: fc.boolean(),
      workBefore: time,
      handling: fc.constantFrom(...Object.keys(HANDLINGS)),
    }),
    { maxLength: 3 },
  ),
  chargePolicies: fc.record({ ...guards, retry }),
  replies: fc.array(fc.record({ how: fc.constantFrom(...Object.keys(REPLIES)), after: time }), { minLength: 1 }),
});

/** It charges once for each key. */
class Provider {
  requests = 0;
  charges = 0;
  private readonly keys = new Set();

  constructor(private readonly replies) {}

  async charge(key?) {
    const { how, after } = this.replies[this.requests++ % this.replies.length];
    const isRepeat = key !== undefined && this.keys.has(key);
    if (REPLIES[how].charges && !isRepeat) {
      this.charges++;
      this.keys.add(key);
    }
    await sleep(after);
    return REPLIES[how].reply();
  }
}

function build({ effect, layers, chargePolicies, replies }) {
  const provider = new Provider(replies);
  const pipeline = (name, policies) => createPipeline({ name, clock, ...policies });

  const marked = pipeline('charge', { ...chargePolicies, retry: { ...chargePolicies.retry, idempotent: false } });
  const plain = pipeline('post', chargePolicies);
  let posts = 0;
  // As the HTTP client does it, but on the manual clock.
  function post() {
    const key = KEYS[effect](posts++);
    const request = new Effect('a POST', 'request', key && { key, target: 'POST /charges', body: '100' });
    const signals = [inheritedSignal()].filter((signal) => signal !== undefined);
    return sendAsEffect(request, signals, () => provider.charge(key));
  }
  const charge = KEYS[effect] ? () => plain.execute(post) : () => marked.execute(() => provider.charge());

  const elsewhere = pipeline('second provider', { retry: { idempotent: false } });
  const fallback = { handler: () => elsewhere.execute(() => provider.charges++) };
  const wrap = (inner, { policies, paysElsewhere, workBefore, handling }, depth) => {
    const guarded = pipeline(`layer${depth}`, paysElsewhere ? { ...policies, fallback } : policies);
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
  while (!isAnswered || clock.pendingTimers > 0) await clock.advance(600_000);
}

it('however policies, routes and jobs are nested, a charge is made at most once, and no failure hides it', async () => {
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

  const seen = { chargedAfterRetries: 0, certainFailures: 0 };
  const property = fc.asyncProperty(scenario, async (given) => {
    // A plain job means "at least once" for a request that is not inside a marked call.
    const effect = given.entry === 'job' ? 'marked call' : given.effect;
    const { provider, pay } = build({ ...given, effect });
    shop.pay = pay;
    shop.order++;
    let chargesWhenDenied;
    const outcome = entries[given.entry]().catch((error) => {
      if (!classify(error).uncertain) chargesWhenDenied = provider.charges;
    });
    await untilAllIsOver(outcome);

    if (provider.charges === 1 && provider.requests > 1) seen.chargedAfterRetries++;
    expect(provider.charges).toBeLessThanOrEqual(1);
    if (chargesWhenDenied === undefined) return;
    seen.certainFailures++;
    // Work that its own method did not wait for may begin a charge after the error.
    const leavesWorkBehind = given.layers.some(({ handling }) => /beside|forgets/.test(handling));
    expect(leavesWorkBehind ? chargesWhenDenied : provider.charges).toBe(0);
  });
  await fc.assert(property, { numRuns: Number(MODEL_RUNS), seed: Number(MODEL_SEED) }).finally(() => app.close());

  // Never retrying at all, or calling everything uncertain, would pass too.
  expect(seen.chargedAfterRetries).toBeGreaterThan(Number(MODEL_RUNS) / 20);
  expect(seen.certainFailures).toBeGreaterThan(Number(MODEL_RUNS) / 50);
}, 600_000);
