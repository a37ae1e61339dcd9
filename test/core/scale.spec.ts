// These are kept apart from the core's own specs, which the mutation run repeats for each mutant.
import { expect, it } from '@jest/globals';
import { classify } from 'nestjs-resilience-starter/core';
import { harness, never, settle } from '../support/harness.js';

it('a concurrency limit queues 100,000 callers, and can refuse them all in one go', async () => {
  const { hold, call, pipeline, concurrencyLimit } = harness({
    concurrencyLimit: { limit: 1 },
    circuitBreaker: { minimumNumberOfCalls: 1 },
  });
  const first = hold();
  let refused = 0;
  const count = (error) => error.name === 'CircuitOpenError' && refused++;
  for (let n = 0; n < 100_000; n++) pipeline.execute(() => {}).catch(count);
  const last = call(() => {});
  await first.fail();
  expect([refused, last.value.reason, concurrencyLimit.active]).toEqual([100_000, 'queue-full', 0]);
});

it('a rate limit serves 100,000 waiters', async () => {
  const { pipeline, clock } = harness({ rateLimit: { limit: 50_000, period: 10 } });
  let served = 0;
  const work = () => served++;
  for (let n = 0; n < 150_000; n++) pipeline.execute(work);
  await clock.advance(19);
  expect(served).toBe(100_000);
  await clock.advance(1);
  expect(served).toBe(150_000);
});

it('one abort ends 100,000 waiters', async () => {
  const { pipeline, concurrencyLimit } = harness({ concurrencyLimit: { limit: 1, maxWait: '1m' } });
  const controller = new AbortController();
  let aborted = 0;
  const count = () => aborted++;
  for (let n = 0; n <= 100_000; n++) pipeline.execute(never, { signal: controller.signal }).catch(count);
  controller.abort();
  await settle();
  expect([aborted, concurrencyLimit.queued]).toEqual([100_001, 0]);
});

it('a call is aborted however deep a recursion has nested it', async () => {
  const { pipeline, hold } = harness();
  let deepest;
  const descend = async (depth) => {
    await Promise.resolve();
    if (depth > 0) return pipeline.execute(() => descend(depth - 1));
    deepest = hold();
    return never();
  };
  const outermost = hold(() => descend(20_000).catch(() => {}));
  await settle();
  await outermost.abort('gone');
  expect([outermost.value, deepest.value]).toEqual(['gone', 'gone']);
});

it('a thousand aggregates of a million errors each are classified', () => {
  const errors: unknown[] = Array(1_000_000);
  for (let n = 0; n < 1000; n++) errors[n] = { errors };
  expect(classify({ errors })).toEqual({ transient: false, permanent: false, uncertain: true, mayHaveHappened: true });
});
