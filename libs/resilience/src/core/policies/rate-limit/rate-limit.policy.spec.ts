import { describe, expect, it } from '@jest/globals';
import { harness, settle } from '../../../../../../test/support/harness.js';
import { RateLimitExceededError } from '../../index.js';

function paced(options) {
  const all = harness({ rateLimit: options });
  const times: number[] = [];
  const send = (count) => Array.from({ length: count }, () => all.hold(() => times.push(all.clock.now())));
  return { ...all, times, send };
}

describe('a rate limit', () => {
  it('starts its whole limit at once, and each further call a period after an earlier one', async () => {
    const { send, times, clock } = paced({ limit: 3 });
    send(2);
    await clock.advance(900);
    send(6);
    await clock.advance(5000);
    expect(times).toEqual([0, 0, 900, 1000, 1000, 1900, 2000, 2000]);
  });

  it.each([10, 1000])('of %d starts no more in any second, and wastes next to none', async (limit) => {
    const { pipeline, clock } = harness({ rateLimit: { limit, maxWait: 0 } });
    const times: number[] = [];
    for (let step = 0; step < 1000; step++) {
      for (let n = 0; n < limit / 100; n++) pipeline.execute(() => times.push(clock.now())).catch(() => {});
      await clock.advance(3 + (step % 5));
    }
    expect(times.filter((time, n) => n >= limit && time - times[n - limit]! < 1000)).toEqual([]);
    expect(times.length).toBeGreaterThanOrEqual(4.9 * limit);
  });

  it('tells a refused caller when its turn would have come', async () => {
    const { send, clock } = paced({ limit: 2, maxWait: 1000 });
    send(1);
    await clock.advance(300);
    const refused = send(4)[3];
    await settle();
    expect(refused.value.retryAfterMs).toBe(1700);
  });

  it('with a burst starts full, then lets callers through evenly and in order', async () => {
    const { send, times, clock, rateLimit } = paced({ limit: 3, burst: 3 });
    const calls = send(6);
    expect([times.length, rateLimit.queued, clock.pendingTimers]).toEqual([3, 3, 1]);
    await clock.advance(334);
    expect(calls.map(({ runs }) => runs.length)).toEqual([1, 1, 1, 1, 0, 0]);
    await clock.advance(666);
    expect([times, rateLimit.queued, clock.pendingTimers]).toEqual([[0, 0, 0, 334, 667, 1000], 0, 0]);
  });

  it('saves up no more than its burst', async () => {
    const { send, times, clock } = paced({ limit: 2, period: '4s', burst: 2 });
    send(2);
    await clock.advance(100_000);
    send(3);
    await clock.advance(2000);
    expect(times).toEqual([0, 0, 100_000, 100_000, 102_000]);
  });

  it('refuses at once a caller who would wait more than 5 s, at no cost to the others', async () => {
    const { send, times, clock, rateLimit } = paced({ limit: 1 });
    const refused = send(7)[6];
    await settle();
    expect(refused.value).toBeInstanceOf(RateLimitExceededError);
    expect(refused.value).toMatchObject({ policy: 'sms', retryAfterMs: 6000 });
    await clock.advance(6000);
    send(1);
    expect([times.at(-1), rateLimit.counts]).toEqual([6000, { permitted: 7, refused: 1 }]);
  });

  it('never queues with a maxWait of 0', async () => {
    const [first, second] = paced({ limit: 1, maxWait: 0 }).send(2);
    await settle();
    expect([first.state, second.value.retryAfterMs]).toEqual(['pending', 1000]);
  });

  it("gives an aborted waiter's token to the next, and drops its timer with the last", async () => {
    const { send, times, clock } = paced({ limit: 1 });
    const calls = send(4);
    await clock.advance(400);
    await calls[1].abort();
    await clock.advance(600);
    await calls[3].abort();
    expect([times, calls[2].runs.length, clock.pendingTimers]).toEqual([[0, 1000], 1, 0]);
    send(1);
    await clock.advance(1000);
    expect(times).toEqual([0, 1000, 2000]);
  });

  it('lets no newcomer take the token that a waiter is about to get', async () => {
    const { send, clock } = paced({ limit: 1 });
    let newcomer;
    clock.setTimer(() => ([newcomer] = send(1)), 1000);
    const [, waiter] = send(2);
    await clock.advance(1000);
    expect([waiter.runs.length, newcomer.runs.length]).toEqual([1, 0]);
  });

  it('keeps the order when several tokens come at once and an admitted call calls again', async () => {
    const { call, clock } = paced({ limit: 4, period: 1 });
    const order: unknown[] = [];
    const send = (name) => call(() => order.push(name) === 5 && send('nested'));
    for (const name of [1, 2, 3, 4, 5, 6]) send(name);
    await clock.advance(1);
    expect([order, clock.pendingTimers]).toEqual([[1, 2, 3, 4, 5, 6, 'nested'], 0]);
  });
});
