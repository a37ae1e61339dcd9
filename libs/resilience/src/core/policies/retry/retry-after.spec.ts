import { expect, it } from '@jest/globals';
import { errorWith, retrying, throwing } from '../../../../../../test/support/harness.js';

async function waitAfter(retryAfterMs, retry, draw) {
  const options = { maxRetries: 1, delay: 100, random: () => draw, ...retry };
  const { times } = await retrying(options, throwing(errorWith({ status: 429, retryAfterMs })));
  return times[1];
}

const waitsAfter = (retryAfterMs, retry) => Promise.all([0, 0.5, 0.999].map((d) => waitAfter(retryAfterMs, retry, d)));

it.each([
  [{ jitter: '20%' }, [5000, 5500, 5999]],
  [{ jitter: 400 }, [5000, 5200, 5399]],
  [{}, [5000, 5000, 5000]],
  [{ jitter: '20%', maxDelay: 5100 }, [5000, 5050, 5099]],
  [{ jitter: '20%', maxDuration: 5200 }, [5000, 5100, 5199]],
])('callers who are told to wait 5 s come back spread by %j, and never sooner', async (retry, waits) => {
  expect(await waitsAfter(5000, retry)).toEqual(waits);
});

it('a backoff that is longer than the Retry-After keeps its own spread', async () => {
  expect(await waitsAfter(10, { jitter: '20%' })).toEqual([80, 100, 119]);
});
