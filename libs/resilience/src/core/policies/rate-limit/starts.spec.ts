import { expect, it } from '@jest/globals';
import { harness, never, settle } from '../../../../../../test/support/harness.js';
import { createPipeline } from '../../index.js';

const mostInOneSecond = (times) =>
  Math.max(...times.map((from) => times.filter((t) => t >= from && t < from + 1000).length));

/** Ten calls a second arrive for 20 s, while hung calls hold every slot. Then the slots come free. */
async function stall(rateLimit) {
  const system = harness({ rateLimit, concurrencyLimit: { limit: 2 }, circuitBreaker: {} });
  const holders = [system.hold(), system.hold()];
  const starts: number[] = [];
  const calls: any[] = [];
  for (let n = 0; n < 200; n++) {
    await system.clock.advance(100);
    calls.push(system.call(() => starts.push(system.clock.now())));
  }
  for (const holder of holders) await holder.succeed();
  return { ...system, starts, calls };
}

it.each([
  [{ limit: 10 }, 10],
  [{ limit: 10, burst: 10 }, 19],
  [{ limit: 10, burst: 3 }, 12],
  [{ limit: 10, burst: 1 }, 10],
])('after a stall behind a concurrency limit, %j starts at most %d calls in a second', async (rateLimit, most) => {
  const { clock, starts } = await stall(rateLimit);
  await clock.advance(30_000);
  expect([starts.length, mostInOneSecond(starts)]).toEqual([200, most]);
});

it('callers that wait for their start count as queued, and each call as one permit', async () => {
  const { rateLimit } = await stall({ limit: 10 });
  expect([rateLimit.queued, rateLimit.counts]).toEqual([2, { permitted: 202, refused: 0 }]);
});

it('a backlog is refused at once, not at the pace of the limit, when the circuit opens', async () => {
  const { clock, calls, circuitBreaker } = await stall({ limit: 10 });
  circuitBreaker.forceOpen();
  await clock.advance(1000);
  expect(calls.filter(({ state }) => state === 'pending')).toEqual([]);
});

it('the rate holds across a pipeline that queues and one that does not', async () => {
  const { clock, rateLimit, starts } = await stall({ limit: 10 });
  const direct = createPipeline({ rateLimit, clock });
  for (let n = 0; n < 20; n++) void direct.execute(() => starts.push(clock.now()));
  await clock.advance(30_000);
  expect([starts.length, mostInOneSecond(starts)]).toEqual([220, 10]);
});

it.each([
  [1, [0, 100, 200, 300]],
  [3, [0, 0, 0, 100]],
])('a burst of %d is all that an idle spell saves up', async (burst, expected) => {
  const { call, clock } = harness({ rateLimit: { limit: 10, burst } });
  await clock.advance(5000);
  const starts: number[] = [];
  for (let n = 0; n < 4; n++) call(() => starts.push(clock.now() - 5000));
  await clock.advance(1000);
  expect(starts).toEqual(expected);
});

it('a burst may be larger than the limit', async () => {
  const { call, rateLimit } = harness({ rateLimit: { limit: 1, burst: 5 } });
  for (let n = 0; n < 6; n++) call(never);
  await settle();
  expect(rateLimit.queued).toBe(1);
});
