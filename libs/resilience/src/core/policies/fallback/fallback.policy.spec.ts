import { describe, expect, it } from '@jest/globals';
import { errorWith, harness, never, settle, throwing } from '../../../../../../test/support/harness.js';
import { classify, currentAttempt, FallbackPolicy, PermanentError } from '../../index.js';

const handler = () => 'cached';
const reset = errorWith({ code: 'ECONNRESET' });
const refused = () => errorWith({ code: 'ECONNREFUSED' });
const notFound = errorWith({ status: 404, name: 'NotFound' });

async function outcomeOf(fallback, work, others = {}) {
  const system = harness({ fallback, ...others });
  const seen = system.call(work);
  await system.clock.advance(60_000);
  return { ...seen, counts: system.fallback.counts };
}

it('a call that succeeds gets its own result', async () => {
  const { value, counts } = await outcomeOf({ handler }, () => 'fresh');
  expect([value, counts]).toEqual(['fresh', { success: 0, failure: 0 }]);
});

it("a call that fails gets the handler's answer to its error, and is counted", async () => {
  const { value, counts } = await outcomeOf({ handler: async (...given) => given }, throwing(reset));
  expect([value, counts]).toEqual([[reset], { success: 1, failure: 0 }]);
});

it.each([
  ['an unknown error', {}, new Error('bug'), true],
  ['a permanent error', {}, new PermanentError(), false],
  ['a 404', {}, notFound, false],
  ['a 404 that includes names', { includes: ['NotFound'] }, notFound, true],
  ['a 404 under a broad includes', { includes: ['Error'] }, notFound, false],
  ['an error that includes lists', { includes: ['transient'] }, reset, true],
  ['an error that includes leaves out', { includes: ['transient'] }, new Error('bug'), false],
  ['an error that excludes lists', { includes: ['transient'], excludes: ['ECONNRESET'] }, reset, false],
  ['an error that when takes', { when: (error) => error === reset }, reset, true],
  ['an error that when turns down', { when: () => false }, reset, false],
  ['an error that a classifier calls permanent', { classifiers: [() => ({ permanent: true })] }, reset, false],
])('%s', async (_what, options, error, isAnswered) => {
  const { value } = await outcomeOf({ handler, ...options }, throwing(error));
  expect(value).toBe(isAnswered ? 'cached' : error);
});

describe('stands outside the other policies', () => {
  it('so it answers once, after the last retry', async () => {
    let attempts = 0;
    const work = () => (attempts++, Promise.reject(reset));
    const { value } = await outcomeOf({ handler: () => attempts }, work, { retry: { maxRetries: 2 } });
    expect(value).toBe(3);
  });

  it.each([
    ['CircuitOpenError', { circuitBreaker: { state: 'forced-open' } }],
    ['TimeLimitExceededError', { timeLimit: { duration: 10 } }],
  ])('so it answers a %s', async (name, policy) => {
    expect((await outcomeOf({ handler: (error) => error.name }, never, policy)).value).toBe(name);
  });

  it('so a breaker counts the failure, and the handler holds no slot', async () => {
    const system = harness({ fallback: { handler: never }, concurrencyLimit: { limit: 1 }, circuitBreaker: {} });
    system.call(throwing(reset));
    await settle();
    expect([system.circuitBreaker.counts.failure, system.concurrencyLimit.active]).toEqual([1, 0]);
  });
});

describe('a caller that aborts', () => {
  it('gets its own reason, and no answer', async () => {
    const { hold, fallback } = harness({ fallback: { handler } });
    const call = hold();
    await call.abort('left');
    expect([call.value, fallback.counts]).toEqual(['left', { success: 0, failure: 0 }]);
  });

  it.each([{}, { retry: {} }, { retry: {}, hedge: { delay: 10 } }])(
    'before it calls is answered under %j',
    async (others) => {
      const seen = harness({ fallback: { handler }, ...others }).call(never, { signal: AbortSignal.abort('left') });
      await settle();
      expect(seen).toEqual({ state: 'rejected', value: 'left' });
    },
  );

  it('by a time limit that has expired gives its own slot back', async () => {
    const outer = harness({ concurrencyLimit: { limit: 1 }, timeLimit: { duration: 100 } });
    const inner = harness({ fallback: { handler }, retry: {} });
    outer.call(async () => {
      await new Promise<void>((resolve) => outer.clock.setTimer(resolve, 200));
      await inner.pipeline.execute(never);
    });
    await outer.clock.advance(200);
    expect(outer.concurrencyLimit.active).toBe(0);
  });

  it('aborts a handler that runs', async () => {
    let signal;
    const call = harness({ fallback: { handler: () => ((signal = currentAttempt()!.signal), never()) } }).hold();
    await call.fail();
    await call.abort('left');
    expect([call.value, signal.reason]).toEqual(['left', 'left']);
  });
});

describe('a handler that throws', () => {
  it('gives the caller its error, and is counted', async () => {
    const own = refused();
    const { value, counts } = await outcomeOf({ handler: throwing(own) }, throwing(refused()));
    expect(value).toBe(own);
    expect([classify(own).mayHaveHappened, counts]).toEqual([false, { success: 0, failure: 1 }]);
  });

  it('does not hide that the call may have had its effect', async () => {
    const { value } = await outcomeOf({ handler: throwing(refused()) }, throwing(reset));
    expect(classify(value).mayHaveHappened).toBe(true);
  });
});

it("a method's name finds the method on the object, which gets the call's arguments", async () => {
  const self = {
    cached(...given) {
      return [this, ...given];
    },
  };
  const seen = harness({ fallback: { handler: 'cached' } }).call(throwing(reset), { self, args: ['EUR'] });
  await settle();
  expect(seen.value).toEqual([self, reset, 'EUR']);
});

it("a method's name with no object says so, and keeps the error", async () => {
  const { value } = await outcomeOf({ handler: 'cached' }, throwing(reset));
  expect(value).toMatchObject({ message: expect.stringContaining('"cached" is no method'), cause: reset });
});

it.each([
  [{}, /Fallback: handler is required/],
  [{ handler: 5 }, /handler must be a function or a method's name/],
])('refuses the options %j', (options, message) => {
  expect(() => new FallbackPolicy(options as never)).toThrow(message);
});
