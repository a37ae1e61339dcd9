import { describe, expect, it } from '@jest/globals';
import { errorWith, harness, never, observe, settle, throwing } from '../../../../../test/support/harness.js';
import { classify, RateLimitPolicy } from '../index.js';

const ok = () => 'ok';
const down = throwing(errorWith({ status: 503 }));
const quota = { perKey: true, limit: 2, period: 1000, maxWait: 0 };
const lock = { perKey: true, limit: 1 };
const breaker = { perKey: true, minimumNumberOfCalls: 2, waitDurationInOpenState: 1000, slidingWindowSize: 5 };

function keyed(options) {
  const system = harness(options);
  const start = (key, work: any = ok) => system.call(work, { key });
  const outcome = async (key, work: any = ok) => {
    const seen = start(key, work);
    await settle();
    return seen.state === 'pending' ? 'pending' : (seen.value?.name ?? seen.value);
  };
  const flood = (keys, work: any = ok) =>
    Promise.allSettled(Array.from({ length: keys }, (_, n) => system.pipeline.execute(work, { key: `new ${n}` })));
  return { ...system, start, outcome, flood };
}

function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { work: () => opened, open: () => (open('ok'), settle()) };
}

describe("one key leaves another's calls untouched", () => {
  it('at a hundred times its rate', async () => {
    const { start, outcome, clock, rateLimit } = keyed({ rateLimit: quota });
    for (let second = 0; second < 3; second++) {
      const greedy = Array.from({ length: 200 }, () => start('greedy'));
      expect([await outcome('modest'), await outcome('modest')]).toEqual(['ok', 'ok']);
      expect(greedy.filter(({ state }) => state === 'resolved')).toHaveLength(2);
      await clock.advance(1000);
    }
    expect(rateLimit.counts).toEqual({ permitted: 12, refused: 594 });
  });

  it('with all its slots taken', async () => {
    const { outcome, concurrencyLimit } = keyed({ concurrencyLimit: lock });
    const outcomes = [await outcome('a', never), await outcome('a'), await outcome('b', never), await outcome('c')];
    expect(outcomes).toEqual(['pending', 'pending', 'pending', 'ok']);
    expect(concurrencyLimit).toMatchObject({ active: 2, queued: 1 });
  });

  it('with its circuit open, which closes by itself', async () => {
    const { outcome, clock, circuitBreaker, events } = keyed({ circuitBreaker: breaker });
    await outcome('a', down);
    await outcome('a', down);
    expect([await outcome('a'), await outcome('b')]).toEqual(['CircuitOpenError', 'ok']);
    expect(circuitBreaker).toMatchObject({ state: 'closed', openKeys: 1 });
    expect(events).toMatchObject([{ to: 'open', key: 'a' }]);
    expect(events[0].toLogLine().message).toContain('to open for one key (rates)');

    await clock.advance(1000);
    expect([await outcome('a'), await outcome('a'), circuitBreaker.openKeys]).toEqual(['ok', 'ok', 0]);
  });

  it('with its circuit open, before the calls queue', async () => {
    const { outcome } = keyed({ circuitBreaker: breaker, concurrencyLimit: { limit: 1 } });
    await outcome('a', down);
    await outcome('a', down);
    await outcome('b', never);
    expect([await outcome('a'), await outcome('b')]).toEqual(['CircuitOpenError', 'pending']);
  });
});

it('an operator holds all the keys of a breaker, new ones too, with one event', async () => {
  const { outcome, circuitBreaker, events } = keyed({ circuitBreaker: breaker });
  await outcome('known');
  circuitBreaker.forceOpen();
  expect([await outcome('known'), await outcome('new')]).toEqual(['CircuitOpenError', 'CircuitOpenError']);
  expect(events).toMatchObject([{ to: 'open', key: undefined }]);
  expect(circuitBreaker.openKeys).toBe(2);

  circuitBreaker.reset();
  expect([await outcome('known'), await outcome('new')]).toEqual(['ok', 'ok']);
});

describe('a flood of new keys', () => {
  it("does not reset a key's spent quota", async () => {
    const { outcome, flood } = keyed({ rateLimit: { ...quota, maxKeys: 10 } });
    await outcome('a');
    await outcome('a');
    await flood(500);
    expect(await outcome('a')).toBe('RateLimitExceededError');
  });

  it("does not drop a key's waiters", async () => {
    const { start, outcome, clock, flood, rateLimit } = keyed({ rateLimit: { ...quota, maxKeys: 1, maxWait: 1000 } });
    const calls = [start('a'), start('a'), start('a'), start('a')];
    await flood(1);
    expect([await outcome('a'), rateLimit.queued]).toEqual(['RateLimitExceededError', 2]);
    await clock.advance(1000);
    expect(calls[2].value).toBe('ok');
  });

  it('does not reset an open circuit', async () => {
    const { outcome, flood, clock } = keyed({ circuitBreaker: { ...breaker, maxKeys: 10 } });
    await outcome('a', down);
    await outcome('a', down);
    await flood(100);
    await clock.advance(500);
    await flood(100);
    expect(await outcome('a')).toBe('CircuitOpenError');
  });

  it('does not lose the result of a call that runs', async () => {
    const { outcome, flood } = keyed({ circuitBreaker: { ...breaker, minimumNumberOfCalls: 1, maxKeys: 2 } });
    const slow = gate();
    await outcome('a', () => slow.work().then(down));
    await flood(10);
    await slow.open();
    expect(await outcome('a')).toBe('CircuitOpenError');
  });

  it("does not give a key's lock a second holder", async () => {
    const { outcome, flood } = keyed({ concurrencyLimit: { ...lock, maxKeys: 10 } });
    await outcome('a', never);
    await flood(500);
    expect(await outcome('a')).toBe('pending');
  });
});

describe('a breaker that has maxKeys keys', () => {
  const counting = { ...breaker, slidingWindowType: 'COUNT_BASED' };

  it.each([3, 200])('serves new hosts beside a dead one, after %d have come and gone', async (maxKeys) => {
    const { pipeline, outcome, circuitBreaker } = keyed({ circuitBreaker: { ...counting, maxKeys } });
    for (let key = 0; key < maxKeys; key++) await pipeline.execute(ok, { key });
    await outcome('dead', down);
    await outcome('dead', down);
    for (let key = 0; key < 3 * maxKeys; key++) await pipeline.execute(ok, { key: `new ${key}` });
    expect(await outcome('dead')).toBe('CircuitOpenError');
    expect(circuitBreaker.states).toMatchObject({ size: maxKeys, overflows: 0 });
  });

  it('forgets the key that was used longest ago', async () => {
    const { outcome } = keyed({ circuitBreaker: { ...counting, minimumNumberOfCalls: 3, maxKeys: 3 } });
    for (const key of ['first', 'a', 'b', 'new', 'a', 'newer', 'a', 'b', 'b']) await outcome(key, down);
    expect([await outcome('a'), await outcome('b')]).toEqual(['CircuitOpenError', 'ok']);
  });

  it('lets a call through and counts it while all are open, and has room again after their wait', async () => {
    const { outcome, clock, circuitBreaker } = keyed({
      circuitBreaker: { ...counting, maxKeys: 1 },
      concurrencyLimit: { limit: 9 },
    });
    for (const key of ['a', 'a', 'b', 'b', 'b']) await outcome(key, down);
    expect([await outcome('c'), circuitBreaker.states.overflows, circuitBreaker.state]).toEqual(['ok', 4, 'closed']);

    await clock.advance(1000);
    await outcome('b', down);
    await outcome('b', down);
    expect(await outcome('b')).toBe('CircuitOpenError');
  });

  it('refuses a key that finds no room while it is forced open', async () => {
    const { outcome, circuitBreaker } = keyed({ circuitBreaker: { ...counting, maxKeys: 1 } });
    await outcome('a', never);
    circuitBreaker.forceOpen();
    expect(await outcome('b')).toBe('CircuitOpenError');
  });
});

describe('past maxKeys keys in use', () => {
  it('new ones share one state, and that is counted', async () => {
    const { outcome, concurrencyLimit } = keyed({ concurrencyLimit: { ...lock, maxKeys: 2 } });
    for (const key of ['a', 'b', 'c']) await outcome(key, never);
    expect(await outcome('d')).toBe('pending');
    expect(concurrencyLimit.states).toMatchObject({ size: 2, overflows: 2 });
  });

  it('a key that holds the shared lock gets no second one when room frees, until it lets go', async () => {
    const { outcome, start, clock } = keyed({ concurrencyLimit: { ...lock, maxKeys: 1 } });
    const [first, second, third] = [gate(), gate(), gate()];
    await outcome('a', first.work);
    await outcome('b', second.work);
    await first.open();
    await clock.advance(100);

    let began = 0;
    start('b', () => (began++, third.work()));
    expect(began).toBe(0);
    await second.open();
    start('b', () => began++);
    expect(began).toBe(1);
    await third.open();

    await outcome('b', never);
    expect(await outcome('c')).toBe('ok');
  });

  it('a key that spent the shared quota gets no full one when room frees', async () => {
    const { outcome, clock, rateLimit } = keyed({ rateLimit: { ...quota, maxKeys: 1 } });
    await outcome('a');
    await clock.advance(900);
    await outcome('b');
    await outcome('b');
    await clock.advance(100);
    expect(await outcome('b')).toBe('RateLimitExceededError');
    expect(rateLimit.states.overflows).toBe(2);
  });
});

it.each([
  ['rateLimit', quota],
  ['concurrencyLimit', lock],
  ['circuitBreaker', breaker],
])('a %s drops the states that are as good as new', async (kind, options) => {
  const system = keyed({ [kind]: options });
  for (let key = 0; key < 500; key++) {
    await system.pipeline.execute(ok, { key });
    await system.clock.advance(1000);
  }
  expect(system[kind].states.size).toBeLessThanOrEqual(64);
  expect(system[kind].states.overflows).toBe(0);
});

it('long keys stay apart, and a number is its text', async () => {
  const { outcome } = keyed({ concurrencyLimit: lock });
  const long = 'k'.repeat(10_000);
  await outcome(`${long}1`, never);
  await outcome(7, never);
  expect([await outcome(`${long}1`), await outcome(`${long}2`), await outcome('7')]).toEqual([
    'pending',
    'ok',
    'pending',
  ]);
});

it.each([
  [undefined, 'undefined'],
  [{ key: {} }, 'object'],
])('a call with the options %j is not made, and its error says why', async (options, given) => {
  const seen = observe(new RateLimitPolicy({ name: 'sms', ...quota }).execute(ok, options as never));
  await settle();
  expect(seen.value.message).toBe(
    `"sms" holds for each key, so a call's key must be a string or a number, not ${given}.`,
  );
  expect(classify(seen.value).permanent).toBe(true);
});

it('a policy with no keys ignores one', async () => {
  const { outcome } = keyed({ concurrencyLimit: { limit: 1 } });
  await outcome('a', never);
  expect(await outcome('b')).toBe('pending');
});
