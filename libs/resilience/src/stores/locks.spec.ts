import { afterEach, expect, it, jest } from '@jest/globals';
import { StoreSemaphore } from './locks.js';

afterEach(() => void jest.useRealTimers());

it("times out from the store's last reply, however long the queue is", async () => {
  jest.useFakeTimers();
  const semaphore = new StoreSemaphore(1, 25);
  const answerAfter = (ms) => semaphore.run(() => new Promise((resolve) => setTimeout(resolve, ms, 'answered')), 200);
  const calls = [150, 150, 150, 300, 0].map((ms) => answerAfter(ms).catch(({ name }) => name));
  await jest.advanceTimersByTimeAsync(1000);
  expect(await Promise.all(calls)).toEqual(['answered', 'answered', 'answered', 'TimeoutError', 'TimeoutError']);
});
