import { describe, expect, it } from '@jest/globals';
import { errorWith, harness, never, settle, throwing } from '../../../../../../test/support/harness.js';
import { simulate } from '../../../../../../test/support/simulated-dependency.js';
import { ConcurrencyLimitPolicy } from '../../index.js';

const adaptive = { min: 2, max: 200 };
const CAPACITIES = [{ capacity: 50 }, { capacity: 10 }, { capacity: 50 }];

describe('a dependency whose capacity goes 50, 10, 50', () => {
  const isWellUsed = ({ used, latency }) => used >= 0.85 && latency <= 2;

  it.each([
    [10, 0.1],
    [50, 0.4],
  ])('is well used throughout by a limit that starts at %d, with noise %d', async (limit, noise) => {
    const phases = await simulate({ limit, adaptive }, CAPACITIES, { noise });
    expect(phases.map(isWellUsed)).toEqual([true, true, true]);
  });

  it.each([
    [10, [false, true, false]],
    [50, [true, false, true]],
  ])('is not by a fixed limit of %d', async (limit, expected) => {
    expect((await simulate({ limit }, CAPACITIES, { turns: 20 })).map(isWellUsed)).toEqual(expected);
  });
});

it('a limit that starts far above the capacity finds its way down', async () => {
  const phases = await simulate({ limit: 50, adaptive }, [{ capacity: 10 }, { capacity: 10 }], { turns: 1000 });
  expect(phases[1]!.latency).toBeLessThan(2);
  expect(phases[1]!.used).toBeGreaterThan(0.95);
});

it('a dependency that becomes slower whatever its load is well used again', async () => {
  const phases = await simulate({ limit: 20, adaptive }, [{ capacity: 20 }, { capacity: 20, base: 400 }]);
  expect(phases[1]!.used).toBeGreaterThan(0.85);
  expect(phases[1]!.latency).toBeLessThan(2);
});

it('one that refuses what it has no room for is well used, and refuses few', async () => {
  const [phase] = await simulate({ limit: 100, adaptive }, [{ capacity: 20, refuses: true }]);
  expect(phase!.used).toBeGreaterThan(0.85);
  expect(phase!.limit).toBeLessThan(26);
});

it('noisy latency does not shrink the limit, and it stays within max', async () => {
  const [phase] = await simulate({ limit: 20, adaptive: { max: 30 } }, [{ capacity: 1000 }], { noise: 1 });
  expect(phase).toMatchObject({ lowest: 20, limit: 30 });
});

it.each([3, 14])('%d callers under a limit of 20 neither shrink nor inflate it', async (callers) => {
  const [phase] = await simulate({ limit: 20, adaptive }, [{ capacity: 1000 }], { noise: 1, callers });
  expect(phase).toMatchObject({ lowest: 20, highest: 20 });
});

it('nor does light traffic to a dependency that has become slow', async () => {
  const phases = [{ capacity: 1000 }, { capacity: 1000, base: 1000 }];
  expect((await simulate({ limit: 20, adaptive }, phases, { callers: 3 }))[1]).toMatchObject({ lowest: 20 });
});

describe('failures', () => {
  async function limitAfter(work, calls = 6, options = {}) {
    const { call, clock, concurrencyLimit } = harness({ concurrencyLimit: { limit: 10, adaptive }, ...options });
    for (let n = 0; n < calls; n++) {
      call(work);
      await clock.advance(10);
    }
    return concurrencyLimit.limit;
  }

  it.each([
    [{ status: 429 }, 8],
    [{ cause: { status: 503 } }, 8],
    [{ code: 'UND_ERR_HEADERS_TIMEOUT' }, 8],
    [{ status: 500 }, 10],
    [{ status: 404 }, 10],
  ])('with %j leave the limit at %d', async (fields, limit) => {
    expect(await limitAfter(throwing(errorWith(fields)))).toBe(limit);
  });

  it('of a time limit lower it', async () => {
    expect(await limitAfter(never, 6, { timeLimit: { duration: 5 } })).toBe(8);
  });

  it('never take it below min', async () => {
    expect(await limitAfter(throwing(errorWith({ status: 429 })), 100)).toBe(2);
  });

  it.each([
    ['TimeLimitExceededError', 8],
    ['AbortError', 10],
  ])('by an abort with a %s leave it at %d', async (name, limit) => {
    const { hold, concurrencyLimit } = harness({ concurrencyLimit: { limit: 10, adaptive } });
    for (let n = 0; n < 6; n++) await hold().abort(errorWith({ name }));
    expect(concurrencyLimit.limit).toBe(limit);
  });

  it('of calls that were all admitted together lower it once', async () => {
    const { call, concurrencyLimit } = harness({ concurrencyLimit: { limit: 100, adaptive } });
    for (let n = 0; n < 100; n++) call(throwing(errorWith({ status: 429 })));
    await settle();
    expect(concurrencyLimit.limit).toBe(80);
  });
});

it('a reload keeps what it has learned, unless the limit or the bounds say otherwise', async () => {
  const { call, concurrencyLimit: policy } = harness({ concurrencyLimit: { limit: 10, adaptive } });
  for (let n = 0; n < 6; n++) call(throwing(errorWith({ status: 429 })));
  await settle();
  const limitUnder = (options) => (policy.reconfigure(new ConcurrencyLimitPolicy(options)), policy.limit);

  expect(limitUnder({ limit: 10, adaptive, maxQueue: 5 })).toBe(8);
  expect(limitUnder({ limit: 10, adaptive: { max: 5 } })).toBe(5);
  expect(limitUnder({ limit: 30, adaptive })).toBe(30);
  expect(limitUnder({ limit: 300 })).toBe(300);
  expect(limitUnder({ limit: 300, adaptive })).toBe(200);
});

it.each([
  [{ adaptive: { min: 5, max: 4 } }, 'adaptive.min (5) is above adaptive.max (4)'],
  [{ adaptive: { most: 4 } }, 'most is not an option'],
  [{ adaptive, perKey: true }, 'cannot be adaptive and hold for each key'],
])('refuses %j', (options, message) => {
  expect(() => new ConcurrencyLimitPolicy({ limit: 4, ...options } as never)).toThrow(message);
});
