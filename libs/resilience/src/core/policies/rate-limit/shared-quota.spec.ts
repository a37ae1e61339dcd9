import { describe, expect, it } from '@jest/globals';
import { hold, ManualClock, observe, settle } from '../../../../../../test/support/harness.js';
import { PolicyPipeline } from '../../engine/pipeline.js';
import { ConcurrencyLimitPolicy, createPipeline, RateLimitPolicy } from '../../index.js';
import { grantFor } from './token-supply.js';

/** Replicas of one limit on one manual clock, around a store that keeps its buckets in a map. */
function fleetOf(size: number, options) {
  const clock = new ManualClock();
  const nextAt = new Map<string, number>();
  const store = { requests: [] as any[], nextAt };
  const starts: { at: number; rank: number }[] = [];

  const replicas = Array.from({ length: size }, (_, rank) => {
    const policy = new RateLimitPolicy({ name: 'sms', shared: true, ...options, clock });
    const fleet = { replicas: size, present: size, rank, now: () => clock.now() + 1_000_000 };
    const replica = { policy, fleet, isUp: true, call };
    async function reserve(request) {
      if (!replica.isUp) return undefined;
      store.requests.push(request);
      const id = request.bucket.join();
      const earliestMs = Math.max((nextAt.get(id) ?? -Infinity) - clock.now(), request.earliestMs);
      const grant = grantFor({ ...request, earliestMs });
      nextAt.set(id, clock.now() + grant.firstMs + grant.count * request.intervalMs);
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
    const { clock, first, replicas, store, times } = fleetOf(2, { limit: 3 });
    for (let n = 0; n < 3; n++) void first.call();
    await settle();
    expect(store.requests.map(({ wanted }) => wanted)).toEqual([1, 2]);

    void replicas[1]!.call();
    await clock.advance(1000);
    expect(times().map(Math.round)).toEqual([0, 0, 0, 333]);
    expect(first.policy.counts).toEqual({ permitted: 3, refused: 0 });
  });

  it('refuses a caller whose token would come after maxWait, and books nothing for it', async () => {
    const { clock, first, replicas, times } = fleetOf(2, { limit: 1, maxWait: 400 });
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
    const { first } = fleetOf(1, { limit: 2, maxWait: 0 });
    await Promise.all([first.call(), first.call()]);
    await expect(first.call()).rejects.toMatchObject({ retryAfterMs: 500 });
  });

  it.each([
    ['gives it to the next caller', 500, 1000, 2],
    ['drops it once it is stale', 1500, 2000, 3],
  ])('when a caller leaves after its token was booked, %s', async (_what, comesAt, startsAt, questions) => {
    const { clock, first, store, times } = fleetOf(1, { limit: 1 });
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
    expect(times()).toEqual([0, 200, 200, 210, 220]);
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

  it('has a bucket for each key, and forgets a key only when its bucket is full', async () => {
    const { clock, first, store, times } = fleetOf(1, { limit: 1, perKey: true, maxKeys: 2 });
    await Promise.all(['a', 'b', 'c'].map((key) => first.call(key)));
    await clock.advance(1000);
    await first.call('d');
    expect(times()).toEqual([0, 0, 0, 1000]);
    expect([...store.nextAt.keys()]).toEqual(['sms,a', 'sms,b', 'sms', 'sms,d']);
  });

  it('needs an app', () => {
    expect(() => createPipeline({ name: 'sms', rateLimit: { limit: 1, shared: true } })).toThrow(
      'The rate limit "sms" is shared, which takes ResilienceModule.',
    );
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
    expect(times()).toEqual([0, 0, 0, 0, 10, 50]);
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
