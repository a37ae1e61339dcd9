import { readFileSync } from 'node:fs';
import { describe, expect, it, jest } from '@jest/globals';
import { errorWith, harness, never, settle, throwing } from '../../../../../../test/support/harness.js';
import { CircuitOpenError, CircuitStateChangedEvent, PermanentError, RateLimitExceededError } from '../../index.js';

const traces = readFileSync(new URL('fixtures/breaker-traces.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));

function breaker(options = {}) {
  const all = harness({ circuitBreaker: options });
  const repeat =
    (work) =>
    (count = 1) => {
      for (let n = 0; n < count; n++) all.call(work);
      return settle();
    };
  const refusal = async () => {
    const seen = all.call(() => undefined);
    await settle();
    return seen.value;
  };
  return { ...all, policy: all.circuitBreaker, succeed: repeat(() => 1), fail: repeat(throwing('down')), refusal };
}

/** A breaker that opened, and whose wait is over. It admits two probes. */
async function readyToProbe(options = {}) {
  const all = breaker({ minimumNumberOfCalls: 2, permittedNumberOfCallsInHalfOpenState: 2, ...options });
  await all.fail(2);
  await all.clock.advance(60_000);
  return all;
}

it.each<any>(traces)('decides as Resilience4j does in trace $id', async ({ config, calls }) => {
  const { clock, hold, policy } = breaker({ ...config, ignoreExceptions: ['IGNORED'] });
  const replayed: unknown[] = [];
  for (const [gap, duration, outcome] of calls) {
    await clock.advance(gap);
    const call = hold();
    if (call.runs.length > 0) {
      await clock.advance(duration);
      await (outcome === 'ok' ? call.succeed() : call.fail(errorWith({ code: outcome.toUpperCase() })));
    }
    replayed.push([gap, duration, outcome, call.runs.length, policy.state]);
  }
  expect(replayed).toEqual(calls);
});

describe('by default a breaker', () => {
  it('opens when half of 20 calls fail, for a minute, and closes after 10 good probes', async () => {
    const { policy, clock, events, succeed, fail, refusal } = breaker();
    await clock.advance(500);
    await fail(10);
    await succeed(9);
    expect(policy.state).toBe('closed');
    await succeed();
    expect(await refusal()).toBeInstanceOf(CircuitOpenError);
    expect(await refusal()).toMatchObject({ policy: 'sms', retryAfterMs: 60_000 });
    await clock.advance(59_999.5);
    expect((await refusal()).retryAfterMs).toBe(1);
    await clock.advance(0.5);
    expect([policy.state, policy.rates]).toEqual(['open', { failureRate: 50, slowCallRate: 0 }]);
    await succeed(9);
    expect(policy.state).toBe('half-open');
    await fail();
    expect(events[0]).toBeInstanceOf(CircuitStateChangedEvent);
    const change = { type: 'circuit-state', name: 'sms', slowCallRate: 0 };
    expect(events).toEqual([
      { ...change, from: 'closed', to: 'open', reason: 'rates', calls: 20, failureRate: 50 },
      { ...change, from: 'open', to: 'half-open', reason: 'wait-over', calls: 20, failureRate: 50 },
      { ...change, from: 'half-open', to: 'closed', reason: 'rates', calls: 10, failureRate: 10 },
    ]);
    expect(policy.counts).toEqual({ success: 19, failure: 11, ignored: 0, refused: 3, slow: 0 });
  });

  it.each([
    [14, 2001, 'open', 70],
    [13, 2001, 'closed', 65],
    [14, 2000, 'closed', 0],
  ])('with %i of 20 successes taking %i ms is %s', async (count, duration, state, slowCallRate) => {
    const { policy, clock, hold, succeed } = breaker();
    await succeed(20 - count);
    const slow = Array.from({ length: count }, () => hold());
    await clock.advance(duration);
    await Promise.all(slow.map((call) => call.succeed()));
    expect([policy.state, policy.rates.slowCallRate, policy.counts.slow]).toEqual([
      state,
      slowCallRate,
      slowCallRate / 5,
    ]);
  });

  it('forgets a call after a minute, and is quick to after any idle time', async () => {
    const { policy, clock, fail } = breaker();
    await fail();
    await clock.advance(59_999);
    expect(policy.rates.failureRate).toBe(100);
    await clock.advance(1);
    expect(policy.rates).toEqual({ failureRate: 0, slowCallRate: 0 });
    await clock.advance(1e15);
    await fail();
    expect(policy.rates.failureRate).toBe(100);
  });
});

it.each([
  ['an unknown error', {}, new Error(), 'failure'],
  ['a permanent error', {}, new PermanentError(), 'success'],
  ['a 404', { recordExceptions: [Error] }, errorWith({ status: 404 }), 'success'],
  [
    'a permanent error that it is told to record',
    { recordExceptions: [PermanentError] },
    new PermanentError(),
    'failure',
  ],
  ["another policy's refusal", {}, new Error('', { cause: new RateLimitExceededError('other', 1) }), 'ignored'],
  ['a recorded error', { recordExceptions: [TypeError] }, new TypeError(), 'failure'],
  ['an error that is not recorded', { recordExceptions: [TypeError] }, new Error(), 'success'],
  [
    'an error in both lists',
    { recordExceptions: [TypeError], ignoreExceptions: [TypeError] },
    new TypeError(),
    'ignored',
  ],
])('counts %s (%#)', async (_what, options, error, result) => {
  const { call, policy } = breaker(options);
  const seen = call(throwing(error));
  await settle();
  expect(seen.value).toBe(error);
  expect(policy.counts).toEqual({ success: 0, failure: 0, ignored: 0, refused: 0, slow: 0, [result]: 1 });
});

describe('calls that never end', () => {
  async function hang(all, calls, options?) {
    for (let n = 0; n < calls; n++) {
      all.call(never, options);
      await all.clock.advance(100);
    }
  }

  it('open it, as the slow calls that they are', async () => {
    const all = breaker();
    await hang(all, 41);
    expect(all.policy.state).toBe('closed');
    await hang(all, 1);
    expect(all.events).toMatchObject([{ to: 'open', reason: 'rates', calls: 20, slowCallRate: 100 }]);
  });

  it('are weighed against the calls in its window, so a pause does not open it', async () => {
    const all = breaker();
    await all.succeed(100);
    await hang(all, 200);
    expect(all.policy.state).toBe('closed');
    await hang(all, 100);
    expect(all.policy.state).toBe('open');
  });

  it.each([
    ['while others are answered', {}, undefined, 1],
    ['when they are subscriptions', {}, { isSubscription: true }, 0],
    ['when it is forced closed', { state: 'forced-closed' }, undefined, 0],
  ])('leave it closed %s', async (_when, options, callOptions, answers) => {
    const all = breaker(options);
    for (let round = 0; round < 5; round++) {
      await hang(all, 30, callOptions);
      await all.succeed(answers);
    }
    expect(all.policy.state).toBe('closed');
  });
});

describe('an open breaker says why', () => {
  it('with its start, the rate, the last errors and the next probe, but no message', async () => {
    const { call, policy, clock, events } = breaker({
      minimumNumberOfCalls: 3,
      permittedNumberOfCallsInHalfOpenState: 1,
    });
    jest.spyOn(Date, 'now').mockImplementation(() => Date.UTC(2030, 0, 1) + clock.now());
    for (const fields of [{ status: 503 }, { code: 'ECONNRESET' }, { code: 'ECONNRESET' }]) {
      call(throwing(errorWith({ ...fields, message: 'secret' })));
    }
    await settle();
    expect(events[0].toLogLine().message).toBe(
      'Circuit breaker "sms" went from closed to open (rates): 100% failed and 0% slow of 3 calls. ' +
        'Tripped by failure-rate; open since 2030-01-01T00:00:00.000Z. Last errors: Error, ECONNRESET; Error, 503. ' +
        'Next probe at 2030-01-01T00:01:00.000Z.',
    );

    await clock.advance(90_000);
    call(throwing(new TypeError()));
    await settle();
    expect(policy.diagnosis).toEqual({
      openSince: '2030-01-01T00:00:00.000Z',
      trippedBy: 'failure-rate',
      lastErrors: 'TypeError; Error, ECONNRESET; Error, 503',
      nextProbeAt: '2030-01-01T00:02:30.000Z',
    });
  });

  it('for slow calls and for an operator, and no longer once it is closed', async () => {
    const { hold, policy, clock } = breaker({ minimumNumberOfCalls: 1 });
    const slow = hold();
    await clock.advance(3000);
    await slow.succeed();
    expect(policy.diagnosis).toMatchObject({ trippedBy: 'slow-call-rate', lastErrors: undefined });
    policy.forceOpen();
    expect(policy.diagnosis).toMatchObject({ trippedBy: 'operator', nextProbeAt: undefined });
    policy.reset();
    expect(policy.diagnosis).toBeUndefined();
  });
});

describe('a half-open breaker', () => {
  it('admits no more than the permitted calls, and tells the others to look again soon', async () => {
    const { hold, refusal } = await readyToProbe();
    const probes = [hold(), hold()];
    await probes[0].succeed();
    expect([probes[1].runs.length, (await refusal()).retryAfterMs]).toEqual([1, 1000]);
  });

  it('opens again a minute after its last permit went to a probe that hangs', async () => {
    const { hold, policy, clock, events } = await readyToProbe();
    hold();
    await clock.advance(5000);
    hold();
    await clock.advance(59_999);
    expect([policy.state, clock.pendingTimers]).toEqual(['half-open', 0]);
    await clock.advance(1);
    expect(events.at(-1)).toMatchObject({ from: 'half-open', to: 'open', reason: 'probes-hung' });
  });

  it('is not reopened by thin traffic, nor after its probes closed it', async () => {
    const { succeed, policy, clock } = await readyToProbe();
    for (const state of ['half-open', 'closed']) {
      await succeed();
      await clock.advance(3_600_000);
      expect(policy.state).toBe(state);
    }
  });

  it('gives the permit of an aborted probe to the next caller', async () => {
    const { hold, policy, clock } = await readyToProbe();
    await [hold(), hold()][1].abort();
    await clock.advance(3_600_000);
    expect([policy.state, hold().runs.length, hold().runs.length]).toEqual(['half-open', 1, 0]);
  });

  it('keeps to its permits when a listener calls it', async () => {
    const calls: any[] = [];
    const onEvent = ({ to }) => to === 'half-open' && calls.push(all.hold(), all.hold());
    const all = await readyToProbe({ onEvent });
    calls.push(all.hold());
    expect(calls.map(({ runs }) => runs.length)).toEqual([1, 0, 1]);
  });
});

describe('a call from before the last change of state', () => {
  it('cannot open the breaker again', async () => {
    const { hold, policy } = breaker({ minimumNumberOfCalls: 1 });
    const stale = hold();
    await hold().fail();
    policy.reset();
    await stale.fail();
    expect([policy.state, policy.rates.failureRate]).toEqual(['closed', 0]);
  });

  it('gives no permit back, and does not stop the wait for hung probes', async () => {
    const { hold, policy, clock } = await readyToProbe();
    const [stale] = [hold(), hold()];
    await clock.advance(120_000);
    const probes = [hold(), hold()];
    await stale.abort();
    expect([probes[1].runs.length, hold().runs.length]).toEqual([1, 0]);
    await clock.advance(60_000);
    expect(policy.state).toBe('open');
  });
});

describe('an operator', () => {
  it('holds it open until a reset', async () => {
    const { policy, clock, refusal, events } = breaker();
    policy.forceOpen();
    policy.forceOpen();
    await clock.advance(3_600_000);
    expect([policy.mode, (await refusal()).retryAfterMs]).toEqual(['forced-open', 60_000]);
    policy.reset();
    expect([policy.mode, await refusal()]).toEqual(['auto', undefined]);
    expect(events).toMatchObject([
      { to: 'open', reason: 'operator' },
      { to: 'closed', reason: 'operator' },
    ]);
  });

  it('holds it closed, still measuring, until a reset empties its window', async () => {
    const { policy, fail } = await readyToProbe();
    policy.forceClosed();
    await fail(5);
    expect([policy.mode, policy.state, policy.rates.failureRate]).toEqual(['forced-closed', 'closed', 100]);
    policy.reset();
    await fail();
    expect(policy.state).toBe('closed');
    await fail();
    expect(policy.state).toBe('open');
  });

  it('sets the state in the options', async () => {
    const open = breaker({ state: 'forced-open', waitDurationInOpenState: 0 });
    const closed = breaker({ state: 'forced-closed' });
    await closed.fail(20);
    expect([(await open.refusal()).retryAfterMs, closed.policy.state]).toEqual([1, 'closed']);
  });

  it('trips it, as a test does, so that it probes after the usual wait', async () => {
    const { policy, clock, succeed, events } = breaker({ state: 'forced-closed' });
    policy.operate('open');
    await clock.advance(60_000);
    await succeed(10);
    expect(events.map(({ to, reason }) => `${to}: ${reason}`)).toEqual([
      'open: operator',
      'half-open: wait-over',
      'closed: rates',
    ]);
  });
});
