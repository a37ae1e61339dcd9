import { describe, expect, it } from '@jest/globals';
import { errorWith, harness, never, settle, throwing } from '../../../../../test/support/harness.js';

const ok = () => 'ok';
const down = throwing(errorWith({ code: 'ECONNRESET' }));

function tunable(kind, options) {
  const system = harness({ [kind]: options });
  const policy = system[kind];
  const reconfigure = (next) => (
    policy.reconfigure(new policy.constructor({ clock: system.clock, ...next })),
    policy.afterReload(),
    settle()
  );
  const run = async (work, times = 1) => {
    const calls = Array.from({ length: times }, () => system.call(work));
    await settle();
    return calls;
  };
  return { ...system, policy, reconfigure, run };
}

const valuesOf = (calls) => calls.map(({ state, value }) => (state === 'pending' ? state : (value.name ?? value)));

describe('a concurrency limit', () => {
  it('that is raised admits its waiters at once', async () => {
    const { run, reconfigure, policy } = tunable('concurrencyLimit', { limit: 1 });
    await run(never, 4);
    await reconfigure({ limit: 3 });
    expect(policy).toMatchObject({ limit: 3, active: 3, queued: 1 });
  });

  it('that is lowered keeps its holders, and admits nobody until they are under it', async () => {
    const { hold, reconfigure } = tunable('concurrencyLimit', { limit: 2 });
    const [first, second, waiter] = [hold(), hold(), hold()];
    await reconfigure({ limit: 1 });
    await first.succeed();
    expect(waiter.runs).toHaveLength(0);
    await second.succeed();
    expect(waiter.runs).toHaveLength(1);
  });

  it('that is lowered below its abandoned calls stops leaving callers to wait', async () => {
    const { hold, reconfigure, clock } = tunable('concurrencyLimit', { limit: 3 });
    await hold().abort();
    await hold().abort();
    await reconfigure({ limit: 1 });
    const waiter = hold();
    await clock.advance(5000);
    expect(waiter.value.reason).toBe('abandoned');
  });

  it('applies a new maxWait to those who wait, and drops one that is no longer set', async () => {
    const { run, reconfigure, clock } = tunable('concurrencyLimit', { limit: 1, maxWait: 100 });
    const [, waiter] = await run(never, 2);
    await reconfigure({ limit: 1 });
    await clock.advance(200);
    expect(waiter.state).toBe('pending');
    await reconfigure({ limit: 1, maxWait: 300 });
    await clock.advance(100);
    expect(waiter.value.reason).toBe('max-wait');
  });

  it('is reconfigured for each of its keys', async () => {
    const { call, reconfigure, policy } = tunable('concurrencyLimit', { limit: 1, perKey: true });
    for (const key of ['a', 'a', 'b', 'b']) call(never, { key });
    await reconfigure({ limit: 2, perKey: true });
    expect(policy.active).toBe(4);
  });
});

describe('a rate limit', () => {
  it.each([
    ['a higher limit', { limit: 6 }, 3],
    ['a lower limit', { limit: 2 }, 0],
    ['a shorter period', { limit: 4, period: 100 }, 4],
    ['a burst', { limit: 4, burst: 5 }, 2],
  ])('remembers the calls that it has started under %s', async (_what, next, left) => {
    const { run, reconfigure, clock } = tunable('rateLimit', { limit: 4 });
    await run(ok, 3);
    await clock.advance(250);
    await reconfigure({ ...next, maxWait: 0 });
    expect(valuesOf(await run(ok, 5)).filter((value) => value === 'ok')).toHaveLength(left);
  });

  it('serves its waiters at the new rate', async () => {
    const { run, reconfigure, clock } = tunable('rateLimit', { limit: 1, burst: 1 });
    const calls = await run(ok, 4);
    await reconfigure({ limit: 10, burst: 1 });
    await clock.advance(200);
    expect(valuesOf(calls)).toEqual(['ok', 'ok', 'ok', 'pending']);
  });

  it.each([
    ['a longer period', { limit: 4, period: 60_000, burst: 4 }, 3],
    ['a higher limit', { limit: 100, burst: 100 }, 3],
    ['no burst', { limit: 4 }, 3],
    ['a smaller burst', { limit: 4, period: 1000, burst: 2 }, 2],
  ])('keeps the tokens that it had under %s', async (_what, next, left) => {
    const { run, reconfigure, clock } = tunable('rateLimit', { limit: 4, burst: 4, maxWait: 0 });
    await run(ok, 2);
    await clock.advance(250);
    await reconfigure({ ...next, maxWait: 0 });
    expect(valuesOf(await run(ok, 5)).filter((value) => value === 'ok')).toHaveLength(left);
  });
});

describe('a breaker', () => {
  it('keeps its window under a new threshold', async () => {
    const { run, reconfigure, policy } = tunable('circuitBreaker', { minimumNumberOfCalls: 100 });
    await run(down, 2);
    await reconfigure({ minimumNumberOfCalls: 3 });
    await run(down);
    expect(policy.state).toBe('open');
  });

  it.each([{ slidingWindowSize: 3 }, { slidingWindowType: 'COUNT_BASED' }])(
    'starts a new window under %j',
    async (next) => {
      const { run, reconfigure, policy } = tunable('circuitBreaker', { minimumNumberOfCalls: 3 });
      await run(down, 2);
      await reconfigure({ minimumNumberOfCalls: 3, ...next });
      await run(down, 2);
      expect(policy.state).toBe('closed');
      await run(down);
      expect(policy.state).toBe('open');
    },
  );

  it('stays open, for its new wait', async () => {
    const { run, reconfigure, clock, policy } = tunable('circuitBreaker', { minimumNumberOfCalls: 1 });
    expect(policy.retryAfterMs).toBe(0);
    await run(down);
    await reconfigure({ waitDurationInOpenState: 100, slidingWindowSize: 5 });
    expect([valuesOf(await run(ok)), policy.retryAfterMs]).toEqual([['CircuitOpenError'], 100]);
    await clock.advance(150);
    expect([policy.retryAfterMs, valuesOf(await run(ok))]).toEqual([0, ['ok']]);
  });

  it('judges by its new lists', async () => {
    const { run, reconfigure, policy } = tunable('circuitBreaker', {});
    await reconfigure({ ignoreExceptions: ['ECONNRESET'] });
    await run(down);
    expect(policy.counts.ignored).toBe(1);
  });

  it("follows the setting state when that changes, and otherwise keeps an operator's hold", async () => {
    const { reconfigure, policy } = tunable('circuitBreaker', {});
    await reconfigure({ state: 'forced-open' });
    expect(policy).toMatchObject({ state: 'open', mode: 'forced-open' });
    await reconfigure({});
    expect(policy).toMatchObject({ state: 'closed', mode: 'auto' });
    policy.forceOpen();
    await reconfigure({ minimumNumberOfCalls: 5 });
    expect(policy.mode).toBe('forced-open');
  });
});

describe('a retry', () => {
  it.each([
    [{ maxRetries: 1 }, 1],
    [{ excludes: ['ECONNRESET'] }, 0],
    [{ budget: { ratio: 0, minPerSecond: 0.2 } }, 2],
  ])('follows %j', async (next, retried) => {
    const { run, reconfigure, clock, attempts } = tunable('retry', {});
    await reconfigure(next);
    await run(down);
    await clock.advance(5000);
    expect(attempts.retried).toBe(retried);
  });

  it('remembers what its budget has spent, until it has none', async () => {
    const budgeted = (minPerSecond) => ({ maxRetries: 5, delay: 0, budget: { ratio: 0, minPerSecond } });
    const { run, reconfigure, clock, attempts } = tunable('retry', budgeted(0.2));
    const retriesAfterCall = async () => (await run(down), await clock.advance(0), attempts.retried);
    expect(await retriesAfterCall()).toBe(2);
    await reconfigure(budgeted(0.3));
    expect(await retriesAfterCall()).toBe(3);
    await reconfigure({ maxRetries: 5, delay: 0 });
    expect(await retriesAfterCall()).toBe(8);
  });
});

it('a time limit applies to the attempts that run', async () => {
  const { run, reconfigure, clock } = tunable('timeLimit', { duration: 60_000 });
  const calls = await run(never);
  await reconfigure({ duration: 100 });
  await clock.advance(100);
  expect(valuesOf(calls)).toEqual(['TimeLimitExceededError']);
});

it('a fallback follows its new lists', async () => {
  const { run, reconfigure } = tunable('fallback', { handler: ok });
  await reconfigure({ handler: ok, excludes: ['ECONNRESET'] });
  expect(valuesOf(await run(down))).toEqual(['Error']);
});
