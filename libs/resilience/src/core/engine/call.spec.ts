import { AsyncLocalStorage } from 'node:async_hooks';
import { getEventListeners } from 'node:events';
import { inspect } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import {
  captureWarnings,
  errorWith,
  harness,
  hold,
  ManualClock,
  never,
  observe,
  retrying,
  settle,
  throwing,
} from '../../../../../test/support/harness.js';
import { createPipeline, currentAttempt, detached } from '../index.js';

const listeners = (signal) => getEventListeners(signal, 'abort').length;

describe("a caller's abort", () => {
  it('keeps a call from starting', async () => {
    const { call, rateLimit } = harness({ rateLimit: { limit: 1 } });
    const signal = AbortSignal.abort('gone');
    const seen = call(() => 'ran', { signal });
    await settle();
    expect(seen).toEqual({ state: 'rejected', value: 'gone' });
    expect([rateLimit.counts.permitted, listeners(signal)]).toEqual([0, 0]);
  });

  it('ends a running attempt at once, aborts its signal, and counts as no failure', async () => {
    const { hold, events, circuitBreaker, attempts, clock } = harness({
      retry: {},
      circuitBreaker: {},
      timeLimit: { duration: 50 },
    });
    const call = hold();
    const { signal } = call.runs[0].context;
    await call.abort('gone');
    expect([call.state, call.value, signal.reason]).toEqual(['rejected', 'gone', 'gone']);
    expect([listeners(call.signal), clock.pendingTimers, events]).toEqual([0, 0, []]);
    await call.fail();
    expect(circuitBreaker.counts).toEqual({ success: 0, failure: 0, ignored: 1, refused: 0, slow: 0 });
    expect(attempts).toEqual({ success: 0, retried: 0, exhausted: 0, not_retried: 1 });
  });

  it('ends a sleep', async () => {
    const { hold, clock, pipeline } = harness({ retry: {} });
    const call = hold();
    await call.fail();
    await clock.advance(30);
    await call.abort('gone');
    expect([call.state, call.value, clock.pendingTimers, listeners(call.signal)]).toEqual(['rejected', 'gone', 0, 0]);
    expect(pipeline.durations.total).toBe(30);
  });

  it('ends a second attempt as it does the first', async () => {
    const { hold, clock } = harness({ retry: {} });
    const call = hold();
    await call.fail();
    await clock.advance(1000);
    await call.abort('gone');
    expect(call.runs.map(({ context }) => context.signal.reason)).toEqual([undefined, 'gone']);
  });

  it('ends every call under one signal, through one listener', async () => {
    const { call } = harness();
    const controller = new AbortController();
    const calls = [() => 'done', never, never].map((work) => call(work, { signal: controller.signal }));
    await settle();
    expect(listeners(controller.signal)).toBe(1);
    controller.abort('gone');
    await settle();
    expect([calls.map(({ value }) => value), listeners(controller.signal)]).toEqual([['done', 'gone', 'gone'], 0]);
  });

  it('is still heard on a signal that served an earlier call', async () => {
    const { call, pipeline } = harness();
    const controller = new AbortController();
    const signal = await pipeline.execute((context) => context.signal, { signal: controller.signal });
    expect(listeners(controller.signal)).toBe(0);
    const later = call(never, { signal: controller.signal });
    controller.abort('gone');
    await settle();
    expect([later.value, signal.aborted]).toEqual(['gone', false]);
  });

  it('may come from the work itself', async () => {
    const { call, concurrencyLimit } = harness({ concurrencyLimit: { limit: 1 } });
    const controller = new AbortController();
    const seen = call(() => controller.abort('gone'), { signal: controller.signal });
    await settle();
    expect([seen.value, concurrencyLimit.active]).toEqual(['gone', 0]);
  });

  it('may come from the listener that hears of the retry', async () => {
    const controller = new AbortController();
    const { call, clock } = harness({ retry: {}, onEvent: () => controller.abort('gone') });
    const seen = call(throwing('down'), { signal: controller.signal });
    await settle();
    expect([seen.value, clock.pendingTimers]).toEqual(['gone', 0]);
  });

  it('may come from the listener that hears of the probe, which gives its permit and slot back', async () => {
    const controller = new AbortController();
    const { call, hold, clock, concurrencyLimit } = harness({
      concurrencyLimit: { limit: 1 },
      circuitBreaker: { minimumNumberOfCalls: 1, permittedNumberOfCallsInHalfOpenState: 1 },
      onEvent: ({ to }) => to === 'half-open' && controller.abort('gone'),
    });
    await hold().fail();
    await clock.advance(60_000);
    const probe = call(() => 'ran', { signal: controller.signal });
    await settle();
    expect([probe.value, concurrencyLimit.active, hold().runs.length]).toEqual(['gone', 0, 1]);
  });
});

describe('a nested call', () => {
  it('is aborted with the attempt that it began under, running or sleeping', async () => {
    const inner = harness({ retry: {}, circuitBreaker: {} });
    let running, sleeping;
    const outer = harness().hold(() => ([running, sleeping] = [inner.hold(), inner.call(throwing('down'))]));
    await settle();
    await outer.abort('gone');
    expect([running.value, running.runs[0].context.signal.reason, sleeping.value]).toEqual(['gone', 'gone', 'gone']);
    expect(inner.circuitBreaker.counts).toMatchObject({ ignored: 1, failure: 1 });
  });

  it('counts as a failure of its breaker when an outer time limit expires', async () => {
    const outer = harness({ timeLimit: { duration: 100 } });
    const inner = harness({ clock: outer.clock, retry: {}, circuitBreaker: {} });
    let nested;
    outer.hold(() => (nested = inner.hold()));
    await outer.clock.advance(5000);
    expect([nested.value.name, nested.runs.length, inner.circuitBreaker.counts.failure]).toEqual([
      'TimeLimitExceededError',
      1,
      1,
    ]);
  });

  it('does not start under an attempt that was abandoned', async () => {
    let nested;
    const { call, clock } = harness({ timeLimit: { duration: 10 } });
    call(async () => {
      await new Promise((resolve) => clock.setTimer(resolve, 20));
      nested = hold(createPipeline());
    });
    await clock.advance(20);
    expect([nested.value.name, nested.runs]).toEqual(['TimeLimitExceededError', []]);
  });

  it('does not sleep on when its listener aborts the outer call', async () => {
    let nested;
    const inner = harness({ retry: {}, onEvent: () => outer.abort('gone') });
    const outer = harness().hold(() => (nested = inner.call(throwing('down'))));
    await settle();
    expect([nested.value, inner.clock.pendingTimers]).toEqual(['gone', 0]);
  });

  it.each(['succeed', 'fail'])('outlives an attempt whose work did %s', async (end) => {
    let nested;
    const outer = harness().hold(() => (nested = harness().hold()));
    await outer[end]();
    await outer.abort();
    expect(nested.state).toBe('pending');
  });

  it('is left alone when detached', async () => {
    let nested;
    await harness()
      .hold(() => (nested = detached(() => harness().hold())))
      .abort();
    expect(nested.state).toBe('pending');
  });
});

describe('currentAttempt', () => {
  it("gives the nearest retry's attempt", async () => {
    const seen: unknown[] = [];
    await retrying({ maxRetries: 1 }, async (context) => {
      await Promise.resolve();
      const plain = await createPipeline().execute(() => currentAttempt()!.attempt);
      const own = await createPipeline({ retry: {} }).execute(({ attempt }) => attempt);
      seen.push([context.attempt, plain, own, currentAttempt()!.signal === context.signal]);
      throw new Error('down');
    });
    expect(seen).toEqual([
      [1, 1, 1, true],
      [2, 2, 1, true],
    ]);
  });

  it('gives the attempt that a job counted, and 1 otherwise', async () => {
    const numbers = [{ attempt: 5 }, {}].map((options) => createPipeline().execute(({ attempt }) => attempt, options));
    expect(await Promise.all(numbers)).toEqual([5, 1]);
  });

  it('is undefined outside an attempt, and in what an attempt left running', async () => {
    const [leftRunning] = await createPipeline().execute(() => [settle().then(currentAttempt)]);
    expect([currentAttempt(), await leftRunning]).toEqual([undefined, undefined]);
  });

  it("is the caller's in a listener, whether the attempt failed or timed out", async () => {
    const clock = new ManualClock();
    const seen: unknown[] = [];
    const onEvent = () => seen.push(currentAttempt()?.attempt);
    const inner = createPipeline({ retry: { maxRetries: 4 }, timeLimit: { duration: 5 }, clock, onEvent });
    const work = ({ attempt }) => (attempt % 2 ? never() : Promise.reject('down'));
    observe(createPipeline().execute(() => inner.execute(work), { attempt: 9 }));
    await clock.advance(10_000);
    expect(seen.length).toBeGreaterThanOrEqual(5);
    expect(new Set(seen)).toEqual(new Set([9]));
  });
});

describe("a caller's async context", () => {
  it.each([
    ['a slot', { concurrencyLimit: { limit: 1 } }],
    ['a token', { rateLimit: { limit: 1 } }],
    ['a sleep', { retry: { maxRetries: 1 } }],
    ['a time limit and a sleep', { retry: { maxRetries: 1 }, timeLimit: { duration: 5 } }],
  ])('is its own after %s', async (_wait, options: any) => {
    const storage = new AsyncLocalStorage();
    const { pipeline, clock } = harness(options);
    const seen = { a: [], b: [], c: [] };
    for (const [caller, stores] of Object.entries<any>(seen)) {
      const note = () => stores.push(storage.getStore());
      const work = () => (note(), options.timeLimit ? never() : Promise.reject('down'));
      storage.run(caller, () => pipeline.execute(work).catch(note));
    }
    await clock.advance(5000);
    const own = (caller) => Array(options.retry ? 3 : 2).fill(caller);
    expect(seen).toEqual({ a: own('a'), b: own('b'), c: own('c') });
  });
});

it("a retry goes on in its caller's context, not in one that the failed work entered", async () => {
  const storage = new AsyncLocalStorage();
  const seen: unknown[] = [];
  await storage.run('caller', () =>
    retrying({ maxRetries: 1 }, (context) => {
      seen.push(storage.getStore());
      return storage.run('work', () => Promise.reject(context.signal));
    }),
  );
  expect(seen).toEqual(['caller', 'caller']);
});

describe('whatever is thrown', () => {
  const trap = () => {
    throw new Error('trap');
  };
  const revoked = () => {
    const { proxy, revoke } = Proxy.revocable({}, {});
    revoke();
    return proxy;
  };
  const cyclic = errorWith({});
  Object.assign(cyclic, { cause: cyclic, errors: [cyclic] });
  const endlessCauses = () => Object.defineProperty({}, 'cause', { get: endlessCauses });
  const endlessClasses = () => new Proxy({}, { getPrototypeOf: endlessClasses });
  const thrown = {
    undefined: undefined,
    null: null,
    'a string': 'down',
    'a symbol': Symbol('down'),
    'a frozen object': Object.freeze({}),
    'an object with no prototype': Object.create(null),
    'a cycle': cyclic,
    'endless causes': endlessCauses(),
    'endless prototypes': endlessClasses(),
    'getters that throw': new Proxy({}, { get: trap }),
    'a revoked proxy': revoked(),
    'a revoked proxy as errors': errorWith({ errors: revoked() }),
    'a revoked proxy as cause': errorWith({ cause: revoked() }),
    'errors that cannot be read': errorWith({ errors: Object.defineProperty([0], 0, { get: trap }) }),
    'headers that cannot be read': errorWith({ headers: { get: trap } }),
    'the longest sparse array of errors': errorWith({ errors: Object.assign([], { length: 2 ** 32 - 1 }) }),
  };
  const lists = [RangeError, 'Other', 'IOException', 'transient'];
  const guarded = () =>
    harness({
      retry: { maxRetries: 1, excludes: lists },
      concurrencyLimit: { limit: 1 },
      circuitBreaker: { ignoreExceptions: lists },
    });

  it.each(Object.keys(thrown))('%s reaches the caller, from the work or from an abort', async (key) => {
    const { call, hold, clock, concurrencyLimit, circuitBreaker } = guarded();
    const seen = call(() => {
      throw thrown[key];
    });
    await clock.advance(1000);
    expect([seen.state, seen.value === thrown[key]]).toEqual(['rejected', true]);
    expect([concurrencyLimit.active, circuitBreaker.counts.failure]).toEqual([0, 2]);
    const aborted = hold();
    await aborted.abort(thrown[key]);
    expect([aborted.state, aborted.value === aborted.signal.reason]).toEqual(['rejected', true]);
  });

  it.each([
    ['throws', () => trap(), /^A callback threw Error, and was ignored\.\n +at .*trap/],
    ['rejects', async () => trap(), /^A callback threw Error/],
    ['throws a secret', throwing(new URIError('user:secret\n at secret')), /^A callback threw URIError(?![^]*secret)/],
    ['throws what cannot be shown', throwing({ [inspect.custom]: trap }), /^A callback threw/],
  ])('a listener that %s gives one warning and changes no result', async (_how, onEvent, text) => {
    const warnings = captureWarnings();
    const { value, times } = await retrying({ onEvent }, ({ attempt }) => (attempt < 3 ? trap() : 'done'));
    expect([value, times.length]).toEqual(['done', 3]);
    expect(warnings).toEqual([[expect.stringMatching(text), 'ResilienceWarning']]);
  });
});

describe('a mistaken call', () => {
  it.each([
    [() => 1, { signal: new AbortController() }, /^sms: signal must be an AbortSignal, not .*AbortController/],
    [() => 1, { signal: 'stop' }, /^sms: signal must be an AbortSignal, not 'stop'\.$/],
    [Promise.resolve(1), undefined, /^sms: the work must be a function, not .*Promise/],
  ])('is refused at once, with the cause, and counts as nothing (%#)', async (work, options, message) => {
    const { pipeline, circuitBreaker } = harness({ retry: {}, circuitBreaker: {} });
    const seen = observe(pipeline.execute(work, options));
    await settle();
    expect([seen.value?.message, circuitBreaker.counts.failure]).toEqual([expect.stringMatching(message), 0]);
  });

  it('takes null for no signal, as fetch does', async () => {
    expect(await harness().pipeline.execute(() => 1, { signal: null })).toBe(1);
  });
});
