import { describe, expect, it } from '@jest/globals';
import { hold, ManualClock, observe, settle } from '../../../../../../test/support/harness.js';
import { tokenStore } from '../../../../../../test/support/token-store.js';
import { PolicyPipeline } from '../../engine/pipeline.js';
import { ConcurrencyLimitPolicy, createPipeline, RateLimitPolicy } from '../../index.js';

/** Replicas of one limit on one manual clock, around a store that keeps its buckets in a map. */
function fleetOf(size: number, options) {
  const clock = new ManualClock();
  const store = { requests: [] as any[], ...tokenStore(clock) };
  const starts: { at: number; rank: number }[] = [];

  const replicas = Array.from({ length: size }, (_, rank) => {
    const policy = new RateLimitPolicy({ name: 'sms', shared: true, ...options, clock });
    const fleet = { replicas: size, present: size, rank, now: () => clock.now() + 1_000_000 };
    const replica = { policy, fleet, isUp: true, answerMs: 0, call };
    async function reserve(request) {
      if (!replica.isUp) return undefined;
      store.requests.push(request);
      const grant = { ...store.reserve(request), madeAt: fleet.now() };
      if (replica.answerMs > 0) await new Promise<void>((resolve) => clock.setTimer(resolve, replica.answerMs));
      return grant;
    }
    function call(key?) {
      return policy.execute(() => void starts.push({ at: clock.now(), rank }), { key });
    }
    policy.app = { sharedTokens: { fleet, require() {}, reserve } };
    return replica;
  });

  function keepBusy() {
    for (const { call } of replicas) {
      const again = () => void call().then(again);
      for (let caller = 0; caller < 3; caller++) again();
    }
  }
  const times = () => starts.map(({ at }) => at);
  const between = (from, to) => times().filter((at) => at >= from && at < to).length;
  const busiestSecond = () => Math.max(...times().map((at) => between(at, at + 1000)));
  return { clock, store, replicas, first: replicas[0]!, starts, times, keepBusy, between, busiestSecond };
}

describe('a shared rate limit', () => {
  it.each([10, 200])('of %d a second is used in full by four busy replicas, in equal parts', async (limit) => {
    const { clock, keepBusy, starts, between, busiestSecond } = fleetOf(4, { limit, burst: 1 });
    keepBusy();
    await clock.advance(4000);

    expect(busiestSecond()).toBeLessThanOrEqual(limit + 1);
    expect(between(0, 4000)).toBe(4 * limit);
    for (const rank of [0, 1, 2, 3]) {
      expect(starts.filter((start) => start.rank === rank).length).toBeGreaterThanOrEqual(0.8 * limit);
    }
  });

  it('lets one replica spend the whole burst, with one question to the store for those who waited', async () => {
    const { clock, first, replicas, store, times } = fleetOf(2, { limit: 3, burst: 3 });
    for (let n = 0; n < 3; n++) void first.call();
    await settle();
    expect(store.requests.map(({ wanted }) => wanted)).toEqual([1, 2]);

    void replicas[1]!.call();
    await clock.advance(1000);
    expect(times().map(Math.round)).toEqual([0, 0, 0, 333]);
    expect(first.policy.counts).toEqual({ permitted: 3, refused: 0 });
  });

  it('refuses a caller whose token would come after maxWait, and books nothing for it', async () => {
    const { clock, first, replicas, times } = fleetOf(2, { limit: 1, burst: 1, maxWait: 400 });
    await first.call();
    await expect(replicas[1]!.call()).rejects.toMatchObject({ name: 'RateLimitExceededError', retryAfterMs: 1000 });
    await clock.advance(600);
    void replicas[1]!.call();
    await clock.advance(1000);
    expect(times()).toEqual([0, 1000]);
    expect(replicas[1]!.policy.counts).toEqual({ permitted: 1, refused: 1 });
  });

  it('refuses at once what could not be served in time even by an idle fleet', async () => {
    const { first, store } = fleetOf(1, { limit: 10, burst: 2, maxWait: 100 });
    const calls = Array.from({ length: 4 }, () => observe(first.call()));
    expect([first.policy.queued, store.requests.length]).toEqual([3, 1]);
    await settle();
    expect(calls.map(({ state }) => state)).toEqual(['resolved', 'resolved', 'pending', 'rejected']);
    expect(calls[3].value.retryAfterMs).toBe(200);
  });

  it('with no wait allowed, still waits for the answer of the store', async () => {
    const { first } = fleetOf(1, { limit: 2, burst: 2, maxWait: 0 });
    await Promise.all([first.call(), first.call()]);
    await expect(first.call()).rejects.toMatchObject({ retryAfterMs: 500 });
  });

  it.each([
    ['gives it to the next caller', 500, 1000, 2],
    ['drops it once it is stale', 1500, 2000, 3],
  ])('when a caller leaves after its token was booked, %s', async (_what, comesAt, startsAt, questions) => {
    const { clock, first, store, times } = fleetOf(1, { limit: 1, burst: 1 });
    await first.call();
    const leaving = hold(first.policy);
    await settle();
    await leaving.abort();
    await clock.advance(comesAt);
    void first.call();
    await clock.advance(2000);
    expect(times()).toEqual([0, startsAt]);
    expect(store.requests).toHaveLength(questions);
  });

  it('does not spend at once the tokens that fell due during a stall', async () => {
    const { clock, first, times } = fleetOf(1, { limit: 100, burst: 1 });
    const setTimer = clock.setTimer.bind(clock);
    clock.setTimer = (callback, ms) => setTimer(callback, clock.now() === 0 ? 200 : ms);
    for (let n = 0; n < 5; n++) void first.call();
    await clock.advance(1000);
    expect(times()).toEqual([0, 200, 210, 220, 230]);
  });

  it.each([{}, { burst: 1 }])('with %j still starts calls when every timer is late', async (options) => {
    const { clock, first, times } = fleetOf(1, { limit: 1, maxWait: '1m', ...options });
    const setTimer = clock.setTimer.bind(clock);
    clock.setTimer = (callback, ms) => setTimer(callback, ms + 100);
    for (let n = 0; n < 5; n++) void first.call();
    await clock.advance(8000);
    expect(times()).toHaveLength(5);
  });

  it.each([{}, { burst: 1 }])('with %j and a long period, a short stall costs no token', async (options) => {
    const { clock, first, times } = fleetOf(1, { limit: 1, period: '1m', maxWait: '70s', ...options });
    await first.call();
    await clock.advance(59_000);
    const setTimer = clock.setTimer.bind(clock);
    clock.setTimer = (callback, ms) => setTimer(callback, ms + 300);
    void first.call();
    await clock.advance(3000);
    expect(times()).toHaveLength(2);
  });

  it("takes its token after a concurrency limit's queue", async () => {
    const { clock, first } = fleetOf(1, { limit: 10, burst: 1 });
    const lock = new ConcurrencyLimitPolicy({ limit: 1, clock });
    const pipeline = new PolicyPipeline([first.policy, lock], { name: 'sms', clock });
    const holder = hold(pipeline);
    const times: number[] = [];
    for (let n = 0; n < 3; n++) void pipeline.execute(() => times.push(clock.now()));
    await clock.advance(5000);
    await holder.succeed();
    await clock.advance(1000);
    expect(times).toEqual([5000, 5100, 5200]);
  });

  it.each([{}, { burst: 1 }])('with %j holds for each key, also past maxKeys', async (options) => {
    const { first, store } = fleetOf(1, { limit: 1, maxWait: 0, perKey: true, maxKeys: 2, ...options });
    for (const key of ['a', 'b', 'c']) await first.call(key);
    await expect(first.call('a')).rejects.toMatchObject({ name: 'RateLimitExceededError' });
    expect([...store.quotas.keys()]).toEqual(['sms,a', 'sms,b', 'sms,c']);
  });

  it.each([{}, { burst: 1 }])('with %j serves a caller who has long to wait once it is raised', async (options) => {
    const { clock, first, times } = fleetOf(1, { limit: 1, period: '1h', maxWait: '2h', ...options });
    void first.call();
    void first.call();
    await clock.advance(5200);
    first.policy.reconfigure(new RateLimitPolicy({ name: 'sms', shared: true, limit: 100, ...options, clock }));
    await clock.advance(1000);
    expect(times()).toEqual([0, 5500]);
  });

  it('needs an app', () => {
    expect(() => createPipeline({ name: 'sms', rateLimit: { limit: 1, shared: true } })).toThrow(
      'The rate limit "sms" is shared, which takes ResilienceModule.',
    );
  });
});

describe('a shared rate limit with no burst', () => {
  it('lets one replica start the whole limit at once', async () => {
    const { clock, first, times } = fleetOf(4, { limit: 10 });
    for (let n = 0; n < 11; n++) void first.call();
    await clock.advance(2000);
    expect(times()).toEqual([...Array(10).fill(0), 1060]);
  });

  it.each([2, 12, 200])('of %d a second is never passed by four busy replicas, and none is starved', async (limit) => {
    const { clock, keepBusy, starts, busiestSecond } = fleetOf(4, { limit, maxWait: '1m' });
    keepBusy();
    await clock.advance(10_000);

    expect([busiestSecond(), starts.length]).toEqual([limit, 10 * limit]);
    for (const rank of [0, 1, 2, 3]) {
      expect(starts.filter((start) => start.rank === rank).length).toBeGreaterThanOrEqual(Math.min(2 * limit, 10));
    }
  });

  it.each([0, 400, 1000])('is kept through an outage that begins %d ms into a period', async (offset) => {
    const { clock, replicas, keepBusy, between, busiestSecond } = fleetOf(4, { limit: 20 });
    keepBusy();
    await clock.advance(1060 + offset);
    for (const replica of replicas) replica.isUp = false;
    await clock.advance(5000);
    expect(between(4000, 6100)).toBe(40);

    for (const [rank, replica] of replicas.entries()) {
      replica.isUp = true;
      for (const { fleet } of replicas) fleet.present = rank + 1;
      await clock.advance(250);
    }
    await clock.advance(6000);
    expect([busiestSecond(), between(10_000, 12_120)]).toEqual([20, 40]);
  });

  it("is kept when the others took the whole of it between one replica's last answer and an outage", async () => {
    const { clock, first, replicas, busiestSecond } = fleetOf(2, { limit: 4, maxWait: 0 });
    const send = ({ call }, calls) => Promise.allSettled(Array.from({ length: calls }, () => call()));
    await send(replicas[1], 4);
    await clock.advance(600);
    await send(first, 1);
    await clock.advance(500);
    await send(replicas[1], 4);
    first.isUp = false;
    for (let step = 0; step < 20; step++) {
      await send(first, 2);
      await clock.advance(100);
    }
    expect([busiestSecond(), first.policy.counts.permitted]).toEqual([4, 2]);
  });

  it.each([1, 4])('is kept when the timers of %d of four busy replicas are 300 ms late once', async (late) => {
    const { clock, keepBusy, busiestSecond } = fleetOf(4, { limit: 20 });
    const setTimer = clock.setTimer.bind(clock);
    clock.setTimer = (callback, ms) => setTimer(callback, ms > 1000 && late-- > 0 ? ms + 300 : ms);
    keepBusy();
    await clock.advance(5000);
    expect(busiestSecond()).toBe(20);
  });

  it('is kept when an answer is 150 ms on its way back', async () => {
    const { clock, first, replicas, times } = fleetOf(2, { limit: 1 });
    await first.call();
    first.answerMs = 150;
    void first.call();
    await settle();
    void replicas[1]!.call();
    await clock.advance(5000);
    expect(times()).toEqual([0, 1060, 2120]);
  });

  it('refuses nothing of a steady load that is within the share of a replica with no store', async () => {
    const { clock, first } = fleetOf(2, { limit: 400, maxWait: 0 });
    first.isUp = false;
    for (let n = 0; n < 500; n++) {
      first.call().catch(() => {});
      await clock.advance(8);
    }
    expect(first.policy.counts).toEqual({ permitted: 500, refused: 0 });
  });

  it('leaves a replica that loses the store its share of what was left, and counts what it then spent', async () => {
    const { first, replicas, starts } = fleetOf(2, { limit: 12, period: '1d', maxWait: 0 });
    const spend = async ({ call }, calls) => {
      for (let n = 0; n < calls; n++) await call().catch(() => {});
      return starts.splice(0).length;
    };
    await spend(replicas[1]!, 7);
    await spend(first, 1);
    first.isUp = false;
    expect(await spend(first, 12)).toBe(2);
    first.isUp = true;
    expect(await spend(first, 12)).toBe(2);
  });
});

describe('while its store is down', () => {
  it.each([10, 30, 200])('replicas keep to %d a second together, as it goes and as it comes back', async (limit) => {
    const { clock, replicas, keepBusy, between, busiestSecond } = fleetOf(4, { limit, burst: 1 });
    keepBusy();
    await clock.advance(1030);
    for (const replica of replicas) replica.isUp = false;
    await clock.advance(3000);
    expect(between(2000, 4000)).toBe(2 * limit);

    for (const [rank, replica] of replicas.entries()) {
      replica.isUp = true;
      replica.fleet.present = rank + 1;
      await clock.advance(250);
    }
    for (const { fleet } of replicas) fleet.present = 4;
    await clock.advance(3000);

    expect(busiestSecond()).toBeLessThanOrEqual(limit + 1);
    expect(between(7000, 8000)).toBe(limit);
  });

  it('a replica starts with its share of what was left in the bucket', async () => {
    const { clock, first, times } = fleetOf(4, { limit: 100, burst: 13 });
    await first.call();
    first.isUp = false;
    for (let n = 0; n < 5; n++) void first.call();
    await clock.advance(1000);
    expect(times()).toEqual([0, 0, 0, 0, 40, 80]);
  });

  it('those who still reach it leave out the share of those who do not', async () => {
    const { clock, replicas, first, keepBusy, between } = fleetOf(4, { limit: 40, burst: 1 });
    first.isUp = false;
    for (const { fleet } of replicas) fleet.present = 3;
    keepBusy();
    await clock.advance(3000);
    expect(between(990, 2990)).toBe(80);
  });
});
