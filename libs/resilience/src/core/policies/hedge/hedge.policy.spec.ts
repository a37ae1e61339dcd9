import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { errorWith, harness, never, settle, throwing } from '../../../../../../test/support/harness.js';
import { CallTracker } from '../../engine/call-tracker.js';
import { classify, createPipeline, HedgePolicy, RetryPolicy } from '../../index.js';

const hedge = { delay: 100, budget: '100%' };
const refused = () => errorWith({ code: 'ECONNREFUSED' });

/** A call whose first attempt has been slow. */
async function slowCall(options = {}) {
  const system = harness({ hedge, ...options });
  const call = system.hold();
  await system.clock.advance(100);
  const end = (run, how, value) => (call.runs[run][how](value), settle());
  return {
    ...system,
    call,
    succeed: (run, value?) => end(run, 'resolve', value),
    fail: (run, error) => end(run, 'reject', error),
  };
}

it.each(['succeed', 'fail'])('a call that can %s before the delay gets no hedge, and leaves no timer', async (how) => {
  const { hold, clock } = harness({ hedge });
  const call = hold();
  await clock.advance(99);
  await call[how]();
  expect([call.state === 'pending', call.runs.length, clock.pendingTimers]).toEqual([false, 1, 0]);
});

it.each([0, 1])('when attempt %d succeeds first, the other is aborted and counts as nothing', async (winner) => {
  const guards = { circuitBreaker: {}, concurrencyLimit: { limit: 2 }, retry: {} };
  const { call, succeed, fail, circuitBreaker, concurrencyLimit, attempts, hedge: policy } = await slowCall(guards);
  await succeed(winner, 'first');
  expect(call.value).toBe('first');
  expect(call.runs.map(({ context }) => context.signal.reason?.name)).toEqual(
    winner === 0 ? [undefined, 'AbortError'] : ['AbortError', undefined],
  );

  await fail(1 - winner, refused());
  expect(concurrencyLimit.active).toBe(0);
  expect(circuitBreaker.counts).toMatchObject({ success: 1, failure: 0 });
  expect(attempts).toEqual({ success: 1, retried: 0, exhausted: 0, not_retried: 0 });
  expect(policy.counts).toEqual({ started: 1, won: winner, denied: 0 });
});

it('starts a hedge after each delay, up to maxHedges', async () => {
  const { call, clock } = await slowCall({ hedge: { ...hedge, maxHedges: 2 } });
  await clock.advance(99);
  expect(call.runs).toHaveLength(2);
  await clock.advance(1000);
  expect([call.runs.length, clock.pendingTimers]).toEqual([3, 0]);
});

it('a failure waits for the attempt that still runs', async () => {
  const { call, succeed, fail } = await slowCall();
  await fail(1, refused());
  await succeed(0, 'late');
  expect(call.value).toBe('late');
});

it.each([
  ['ECONNREFUSED', false],
  ['ECONNRESET', true],
])("when all fail, the caller gets the newest's error, which speaks for a %s too", async (code, isUncertain) => {
  const { call, fail } = await slowCall();
  const newest = refused();
  await fail(1, newest);
  await fail(0, errorWith({ code }));
  expect(call.value).toBe(newest);
  expect(classify(newest).mayHaveHappened).toBe(isUncertain);
});

it('a hedge that a limit refuses does not hide the real failure', async () => {
  const { call, fail } = await slowCall({ concurrencyLimit: { limit: 1, maxQueue: 0 } });
  const real = refused();
  await fail(0, real);
  expect(call.value).toBe(real);
});

it('a call that is refused gets that refusal', async () => {
  const seen = harness({ hedge, circuitBreaker: { state: 'forced-open' } }).call(never);
  await settle();
  expect(seen.value.name).toBe('CircuitOpenError');
});

it('an attempt that still queues gets no hedge until it runs', async () => {
  const { hold, clock, hedge: policy } = harness({ hedge, rateLimit: { limit: 1, period: 250 } });
  await hold().succeed();
  hold();
  await clock.advance(299);
  expect(policy.counts.started).toBe(0);
  await clock.advance(1);
  expect(policy.counts.started).toBe(1);
});

it('a caller that aborts ends every attempt with its reason', async () => {
  const { call, clock } = await slowCall({ hedge: { ...hedge, maxHedges: 2 } });
  await call.abort('left');
  expect([call.value, ...call.runs.map(({ context }) => context.signal.reason)]).toEqual(['left', 'left', 'left']);
  expect(clock.pendingTimers).toBe(0);
});

it('a caller that has aborted starts nothing', async () => {
  const { call, clock } = harness({ hedge });
  let runs = 0;
  const seen = call(() => runs++, { signal: AbortSignal.abort('left') });
  await settle();
  expect([seen.value, runs, clock.pendingTimers]).toEqual(['left', 0, 0]);
});

it("a hedge runs in its caller's context, as the same attempt of a retry", async () => {
  const storage = new AsyncLocalStorage();
  const { call, clock } = harness({ hedge, retry: { delay: 0 } });
  const seen: unknown[] = [];
  const work = ({ attempt }) => (
    seen.push([storage.getStore(), attempt]),
    attempt === 1 ? throwing(refused())() : never()
  );
  storage.run('mine', () => call(work));
  await clock.advance(100);
  expect(seen).toEqual([1, 2, 2].map((attempt) => ['mine', attempt]));
});

it('no hedge starts once the app is shutting down', async () => {
  const { clock } = harness();
  const tracker = new CallTracker();
  const policy = Object.assign(new HedgePolicy({ ...hedge, clock }), { app: { tracker } });
  void policy.execute(never);
  tracker.stopRetrying();
  void policy.execute(never);
  await clock.advance(1000);
  expect(policy.counts.started).toBe(0);
});

describe('over 2,000 seeded calls', () => {
  async function measure(options, slowShare: number) {
    const { pipeline, clock } = harness(options);
    let seed = 1;
    let attempts = 0;
    const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
    const work = () => (
      attempts++,
      new Promise((resolve) => clock.setTimer(resolve, random() < slowShare ? 1000 : 10))
    );
    const times: number[] = [];
    for (let n = 0; n < 2000; n++) {
      const since = clock.now();
      void pipeline.execute(work).then(() => times.push(clock.now() - since));
      await clock.advance(5);
    }
    await clock.advance(2000);
    return { p99: times.sort((a, b) => a - b)[1979]!, extra: attempts / 2000 - 1 };
  }

  it('of which 2% are slow, p99 falls five times for under 5% more calls', async () => {
    const plain = await measure({}, 0.02);
    const hedged = await measure({ hedge: { delay: 30 } }, 0.02);
    expect([plain.p99, hedged.p99]).toEqual([1000, 40]);
    expect(hedged.extra).toBeLessThan(0.05);
  });

  it.each([
    [undefined, 0.1],
    ['2.5%', 0.025],
    ['0%', 0],
  ])('which are all slow, a budget of %s caps the extra load', async (budget, extra) => {
    expect((await measure({ hedge: { delay: 30, budget } }, 1)).extra).toBeCloseTo(extra, 2);
  });
});

it('a long calm saves up ten hedges, and no more', async () => {
  const { pipeline, call, clock, hedge: policy } = harness({ hedge: { delay: 100 } });
  for (let n = 0; n < 500; n++) await pipeline.execute(() => 'quick');
  for (let n = 0; n < 30; n++) call(never);
  await clock.advance(100);
  expect(policy.counts).toMatchObject({ started: 10, denied: 20 });
});

describe('a call that is not idempotent', () => {
  function shop(workBefore: number[], options = {}) {
    const system = harness({ hedge, ...options });
    const sleep = (ms) => new Promise((resolve) => system.clock.setTimer(resolve, ms));
    const once = new RetryPolicy({ idempotent: false, clock: system.clock });
    const charged = { times: 0 };
    const charge = () => once.execute(() => (charged.times++, sleep(500).then(() => 'paid')));
    const checkout = () => sleep(workBefore.shift() ?? 0).then(charge);
    return { ...system, charged, sleep, checkout };
  }

  it('cannot be hedged', () => {
    const options = { name: 'pay', hedge, retry: { idempotent: false } };
    expect(() => createPipeline(options)).toThrow('pay is not idempotent, so it cannot be hedged.');
  });

  it('is not hedged when a reload has made it so', async () => {
    const { retry, hold, clock } = harness({ hedge, retry: {} });
    retry.reconfigure(new RetryPolicy({ idempotent: false }));
    const call = hold();
    await clock.advance(100);
    expect(call.runs).toHaveLength(1);
  });

  it.each([
    ['before the delay', [0]],
    ['in the first attempt, after the hedge has started', [150, 200]],
    ['in the hedge', [300, 0]],
  ])('is made once under a hedge that reaches it %s', async (_when, workBefore) => {
    const { call, checkout, clock, charged } = shop(workBefore);
    const seen = call(checkout);
    await clock.advance(5000);
    expect([seen.value, charged.times]).toEqual(['paid', 1]);
  });

  it("is not repeated for a retry's whenResult when the runner that made it has lost", async () => {
    const { call, checkout, clock, charged, sleep } = shop([0], { retry: { whenResult: () => true } });
    const works = [() => sleep(200)];
    call(() => (works.shift() ?? checkout)());
    await clock.advance(10_000);
    expect(charged.times).toBe(1);
  });

  it('is not made by a loser that runs on', async () => {
    const { call, checkout, clock, charged, sleep } = shop([61_000]);
    const works = [() => sleep(200)];
    call(() => (works.shift() ?? checkout)());
    await clock.advance(100_000);
    expect(charged.times).toBe(0);
  });
});

it('a caller that a listener aborts, while an attempt is giving its result, gets its answer', async () => {
  const onEvent = () => void call.abort('left');
  const call = harness({ hedge, circuitBreaker: { minimumNumberOfCalls: 1 }, onEvent }).hold();
  await call.fail();
  expect([call.state, call.value]).toEqual(['rejected', 'left']);
});

it.each([
  [{}, 'Hedge: delay is required.'],
  [{ delay: 5, budget: 0.1 }, 'Hedge: budget must be a share from 0% to 100%, not 0.1.'],
])('refuses the options %j', (options, message) => {
  expect(() => new HedgePolicy(options as never)).toThrow(message);
});
