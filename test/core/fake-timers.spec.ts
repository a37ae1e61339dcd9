import { afterEach, expect, it, jest } from '@jest/globals';
import { createPipeline } from 'nestjs-resilience-starter/core';
import { never, observe } from '../support/harness.js';

afterEach(() => void jest.useRealTimers());

const limited = () => createPipeline({ timeLimit: { duration: 20 } });

async function expectTimeoutAfterFakeWait(pipeline) {
  const seen = observe(pipeline.execute(never));
  await jest.advanceTimersByTimeAsync(19);
  expect(seen.state).toBe('pending');
  await jest.advanceTimersByTimeAsync(1);
  expect(seen.value?.name).toBe('TimeLimitExceededError');
}

it.each([
  ['a call that ended', () => 'done'],
  ['a call that still runs', never],
])(
  'a time limit fires on real timers after %s under fake ones',
  async (_what, work) => {
    const pipeline = limited();
    jest.useFakeTimers();
    observe(pipeline.execute(work));
    await jest.advanceTimersByTimeAsync(0);
    jest.useRealTimers();
    await expect(pipeline.execute(never)).rejects.toThrow('expired');
  },
  5000,
);

it('a time limit fires on fake timers after a call under real ones', async () => {
  const pipeline = limited();
  await pipeline.execute(() => 'done');
  jest.useFakeTimers();
  await expectTimeoutAfterFakeWait(pipeline);
});

it('a time limit fires after the fake timers were cleared', async () => {
  const pipeline = limited();
  jest.useFakeTimers();
  await pipeline.execute(() => 'done');
  jest.clearAllTimers();
  await expectTimeoutAfterFakeWait(pipeline);
});

it('a rate limit keeps its tokens when fake timers set the clock back', async () => {
  const pipeline = createPipeline({ rateLimit: { limit: 2, maxWait: 0 } });
  await pipeline.execute(() => 'done');
  jest.useFakeTimers();
  await expect(pipeline.execute(() => 'done')).resolves.toBe('done');
});
