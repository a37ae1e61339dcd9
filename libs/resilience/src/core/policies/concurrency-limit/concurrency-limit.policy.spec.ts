import { AsyncResource } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { errorWith, harness, settle, throwing } from '../../../../../../test/support/harness.js';
import { ConcurrencyLimitExceededError, ConcurrencyLimitPolicy, createPipeline } from '../../index.js';

function limited(options, others = {}) {
  const all = harness({ concurrencyLimit: options, ...others });
  const policy = all.concurrencyLimit;
  /** A call whose work, once it runs, makes a call to the same limit at each `nest()`. */
  const holder = () => {
    let bound;
    const call = all.hold(() => (bound = AsyncResource.bind((start) => start())));
    return Object.assign(call, { nest: (start = holder) => bound(start) });
  };
  return { ...all, policy, holder, gauges: () => [policy.active, policy.queued, policy.abandoned] };
}
const started = (calls) => calls.map(({ runs }) => runs.length);

describe('a concurrency limit', () => {
  it('lets callers past the limit wait, first in first out', async () => {
    const { hold, gauges } = limited({ limitString: '2' });
    const calls = [hold(), hold(), hold(), hold()];
    expect([started(calls), gauges()]).toEqual([
      [1, 1, 0, 0],
      [2, 2, 0],
    ]);
    await calls[1].fail();
    expect(started(calls)).toEqual([1, 1, 1, 0]);
    for (const call of [calls[0], calls[2], calls[3]]) await call.succeed();
    expect(gauges()).toEqual([0, 0, 0]);
  });

  it.each([1, 2, 3])('lets caller %i of a queue leave it by aborting', async (leaver) => {
    const { hold, gauges } = limited({ limit: 1 });
    const calls = [hold(), hold(), hold(), hold()];
    await calls[leaver].abort('gone');
    expect([calls[leaver].value, gauges()]).toEqual(['gone', [1, 2, 0]]);
    for (const call of [...calls, hold()]) if (call !== calls[leaver]) await call.succeed();
    expect([calls[leaver].runs, gauges()]).toEqual([[], [0, 0, 0]]);
  });

  it.each([
    [{ maxQueue: 0 }, 0],
    [{ maxQueue: 2 }, 2],
    [{ maxWait: 0 }, 0],
  ])('with %p refuses once %i wait', async (options, waiting) => {
    const { hold, policy } = limited({ limit: 1, ...options });
    const last = Array.from({ length: waiting + 2 }, () => hold()).at(-1);
    await settle();
    expect(last.value).toBeInstanceOf(ConcurrencyLimitExceededError);
    expect([last.value.reason, last.value.policy, policy.queued, policy.refused]).toEqual([
      'queue-full',
      'sms',
      waiting,
      1,
    ]);
  });

  it('refuses each caller when its own maxWait is over', async () => {
    const { hold, clock, gauges } = limited({ limit: 1, maxWait: 100 });
    const [, first] = [hold(), hold()];
    await clock.advance(30);
    const second = hold();
    await clock.advance(69);
    expect(first.state).toBe('pending');
    await clock.advance(1);
    expect([first.value.reason, second.state]).toEqual(['max-wait', 'pending']);
    await clock.advance(30);
    expect([second.value.reason, gauges(), clock.pendingTimers]).toEqual(['max-wait', [1, 0, 0], 0]);
  });

  it('lets a caller wait without end by default, and sets no timer for it', async () => {
    const { hold, clock } = limited({ limit: 1 });
    const [, waiter] = [hold(), hold()];
    await clock.advance(1e12);
    expect([waiter.state, clock.pendingTimers]).toEqual(['pending', 0]);
  });

  it('keeps the order when a listener calls it while waiters are being admitted', async () => {
    const order: string[] = [];
    const enter = (name) => call(() => void order.push(name));
    const onEvent = ({ error }) => error?.name === 'CircuitOpenError' && (circuitBreaker.reset(), enter('late'));
    const { call, hold, circuitBreaker } = limited(
      { limit: 1 },
      { retry: {}, circuitBreaker: { minimumNumberOfCalls: 1 }, onEvent },
    );
    const first = hold();
    for (const name of ['refused', 'waiting']) enter(name);
    await first.fail();
    expect(order).toEqual(['waiting', 'late']);
  });
});

describe('an abandoned call', () => {
  it('keeps its slot until its work ends, after an abort or a time limit', async () => {
    const { hold, clock, gauges } = limited({ limit: 2 }, { timeLimit: { duration: 100 } });
    const [aborted, expired, waiter] = [hold(), hold(), hold()];
    await aborted.abort();
    await clock.advance(100);
    expect([expired.state, gauges()]).toEqual(['rejected', [2, 1, 2]]);
    await expired.fail();
    await waiter.succeed();
    expect([gauges(), clock.pendingTimers]).toEqual([[1, 0, 1], 0]);
  });

  it('has waiting and new callers refused once all slots were held so for 5 s, until one frees', async () => {
    const { hold, clock } = limited({ limit: 2 });
    const [first, second, early] = [hold(), hold(), hold()];
    await first.abort();
    await clock.advance(60_000);
    await second.abort();
    await clock.advance(4999);
    const late = hold();
    await settle();
    expect([early.state, late.state, clock.pendingTimers]).toEqual(['pending', 'pending', 1]);
    await clock.advance(1);
    const fresh = hold();
    await settle();
    expect([early, late, fresh].map(({ value }) => value.reason)).toEqual(Array(3).fill('abandoned'));
    await first.succeed();
    const after = [hold(), hold()];
    await clock.advance(60_000);
    expect([started(after), after[1].state]).toEqual([[1, 0], 'pending']);
  });

  it('starts the 5 s with no one waiting, and keeps no timer without a waiter', async () => {
    const { hold, clock } = limited({ limit: 1 });
    await hold().abort();
    await clock.advance(2000);
    await hold().abort();
    expect(clock.pendingTimers).toBe(0);
    await clock.advance(1000);
    const waiter = hold();
    await clock.advance(2000);
    expect(waiter.value.reason).toBe('abandoned');
  });

  it('starts the 5 s anew after a slot came free', async () => {
    const { hold, clock } = limited({ limit: 1 });
    const [first, second, third] = [hold(), hold(), hold()];
    await first.abort();
    await clock.advance(4000);
    await first.succeed();
    await second.abort();
    await clock.advance(4999);
    expect(third.state).toBe('pending');
  });
});

describe('re-entry', () => {
  it('into a lock is refused, also through a call that has no limit', async () => {
    const { holder, hold } = limited({ limit: 1 });
    const outer = holder();
    const direct = outer.nest();
    const indirect = await outer.nest(() => createPipeline().execute(() => hold()));
    await settle();
    expect([direct.value.reason, indirect.value.reason]).toEqual(['re-entry', 're-entry']);
  });

  it('into another limit waits as usual', async () => {
    const other = limited({ limit: 1 });
    const busy = other.hold();
    const nested = limited({ limit: 1 }).holder().nest(other.hold);
    await busy.succeed();
    expect(nested.runs).toHaveLength(1);
  });

  it('waits while some holder can still finish, and is refused when none could', async () => {
    const { holder, gauges } = limited({ limit: 2 }, { timeLimit: { duration: '1h' } });
    const [first, second] = [holder(), holder()];
    const waiting = [first.nest(), first.nest()];
    const refused = second.nest();
    await settle();
    expect([refused.value.reason, gauges()]).toEqual(['re-entry', [2, 2, 0]]);
    await second.fail();
    for (const call of [...waiting, first]) await call.succeed();
    expect(gauges()).toEqual([0, 0, 0]);
  });

  it('counts every holder along a chain', async () => {
    const { holder } = limited({ limit: 3 });
    const third = holder().nest().nest();
    const fourth = third.nest();
    await settle();
    expect([third.runs.length, fourth.value.reason]).toEqual([1, 're-entry']);
  });

  it('no longer counts a holder whose nested call left the queue', async () => {
    const { holder } = limited({ limit: 2 });
    const [first, second] = [holder(), holder()];
    await first.nest().abort();
    const nested = second.nest();
    await first.succeed();
    expect(nested.runs).toHaveLength(1);
  });

  it('still counts a holder while one of its two nested calls waits', async () => {
    const { holder } = limited({ limit: 2 });
    const [first, second] = [holder(), holder()];
    first.nest();
    await first.nest().abort();
    const nested = second.nest();
    await settle();
    expect(nested.value.reason).toBe('re-entry');
  });

  it('that waits is refused when a reload lowers the limit under it', async () => {
    const { holder, policy, clock } = limited({ limit: 2 });
    const [outer, other] = [holder(), holder()];
    const [nested, behind] = [outer.nest(), holder()];
    policy.reconfigure(new ConcurrencyLimitPolicy({ limit: 1, clock }));
    policy.afterReload();
    await other.succeed();
    expect(nested.value.reason).toBe('re-entry');
    await outer.succeed();
    expect(behind.runs).toHaveLength(1);
  });

  it('that waits is refused when an adaptive limit falls under it', async () => {
    const { holder, call, policy } = limited({ limit: 2, adaptive: {} });
    const throttled = errorWith({ status: 429 });
    for (let n = 0; n < 5; n++) call(throwing(throttled));
    await settle();
    const [outer, other] = [holder(), holder()];
    const nested = outer.nest();
    await other.fail(throttled);
    expect([policy.limit, nested.value?.reason]).toEqual([1, 're-entry']);
  });

  it('through two locks that are taken in opposite orders is refused after 5 s, for one of the two', async () => {
    const left = limited({ limit: 1 });
    const right = limited({ limit: 1 }, { clock: left.clock });
    const [first, second] = [left.holder(), right.holder()];
    const [refused, spared] = [first.nest(right.holder), second.nest(left.holder)];
    await left.clock.advance(4999);
    expect(refused.state).toBe('pending');
    await left.clock.advance(60_000);
    expect([refused.value.reason, spared.state]).toEqual(['re-entry', 'pending']);
    await first.fail();
    expect([spared.runs.length, left.clock.pendingTimers]).toEqual([1, 0]);
  });

  it('through another limit waits for as long as one holder can finish', async () => {
    const left = limited({ limit: 1 });
    const right = limited({ limit: 2 }, { clock: left.clock });
    const [first, second, slow] = [left.holder(), right.holder(), right.holder()];
    const waiting = [first.nest(right.holder), second.nest(left.holder)];
    await left.clock.advance(60_000);
    await slow.succeed();
    expect([started(waiting), waiting[1].state]).toEqual([[1, 0], 'pending']);
  });

  it('is none once the holder has ended', async () => {
    const { holder } = limited({ limit: 1 });
    const [ended, running] = [holder(), holder()];
    await ended.succeed();
    const leftRunning = ended.nest();
    await running.succeed();
    expect(leftRunning.runs).toHaveLength(1);
  });

  it('does not hang behind abandoned work, and spares those whom its refusal unblocks', async () => {
    const { holder, clock } = limited({ limit: 2 });
    const [outer, hung] = [holder(), holder()];
    const [nested, waiter] = [outer.nest(), holder()];
    await hung.abort();
    await clock.advance(5000);
    expect([nested.value.reason, waiter.state]).toEqual(['abandoned', 'pending']);
  });
});
