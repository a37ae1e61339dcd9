import { describe, expect, it } from '@jest/globals';
import {
  captureWarnings,
  harness,
  hold,
  ManualClock,
  never,
  observe,
  settle,
  throwing,
} from '../../../../test/support/harness.js';
import {
  CircuitBreakerPolicy,
  CircuitOpenError,
  ConcurrencyLimitPolicy,
  createPipeline,
  RateLimitPolicy,
  RetryPolicy,
  TimeLimitPolicy,
} from './index.js';

describe('the order of the policies', () => {
  it('holds no slot while a retry sleeps', async () => {
    const { hold, concurrencyLimit } = harness({ retry: {}, concurrencyLimit: { limit: 1 } });
    const [first, second] = [hold(), hold()];
    await first.fail();
    expect([first.state, second.runs.length, concurrencyLimit.active]).toEqual(['pending', 1, 1]);
  });

  it('holds no slot while waiting for a token, and takes a token for each attempt', async () => {
    const { hold, clock, concurrencyLimit } = harness({
      retry: { delay: 10 },
      rateLimit: { limit: 1 },
      concurrencyLimit: { limit: 1 },
    });
    const call = hold();
    await call.fail();
    await clock.advance(999);
    expect([call.runs.length, concurrencyLimit.active]).toEqual([1, 0]);
    await clock.advance(1);
    expect(call.runs).toHaveLength(2);
  });

  it('counts time in a queue neither as slow nor against the time limit', async () => {
    const { hold, clock, circuitBreaker } = harness({
      rateLimit: { limit: 1, period: '3s' },
      circuitBreaker: {},
      timeLimit: { duration: 100 },
    });
    await hold().succeed();
    const queued = hold();
    await clock.advance(3099);
    await queued.succeed();
    expect([queued.state, circuitBreaker.rates.slowCallRate]).toEqual(['resolved', 0]);
  });

  it('refuses a caller that queued while the circuit opened', async () => {
    const { hold, concurrencyLimit } = harness({
      concurrencyLimit: { limit: 1 },
      circuitBreaker: { minimumNumberOfCalls: 1 },
    });
    const [first, queued] = [hold(), hold()];
    await first.fail();
    expect(queued.value).toBeInstanceOf(CircuitOpenError);
    expect([queued.runs.length, concurrencyLimit.active]).toEqual([0, 0]);
  });

  it.each(['rateLimit', 'concurrencyLimit'])('refuses on an open circuit ahead of the %s', async (key) => {
    const { hold, circuitBreaker } = harness({ [key]: { limit: 1 }, circuitBreaker: {} });
    hold();
    circuitBreaker.forceOpen();
    const refused = hold();
    await settle();
    expect(refused.value).toBeInstanceOf(CircuitOpenError);
    expect(circuitBreaker.counts.refused).toBe(1);
  });

  it('gives each attempt its own time limit, which the breaker counts and the retry retries', async () => {
    const { hold, clock, circuitBreaker } = harness({
      retry: { maxRetries: 1, delay: 50 },
      circuitBreaker: {},
      timeLimit: { duration: 100 },
    });
    const call = hold();
    await clock.advance(249);
    expect(call.runs.map(({ context }) => context.signal.aborted)).toEqual([true, false]);
    await clock.advance(1);
    expect([call.value.name, circuitBreaker.counts.failure]).toEqual(['TimeLimitExceededError', 2]);
  });
});

describe('createPipeline', () => {
  it('runs the work at once, and once, when it has no policy', async () => {
    const call = hold(createPipeline());
    await call.succeed(7);
    expect([call.value, call.runs.length]).toEqual([7, 1]);
  });

  it('shares a policy that is given as an instance', () => {
    const concurrencyLimit = new ConcurrencyLimitPolicy({ limit: 1 });
    hold(createPipeline({ concurrencyLimit }));
    expect(hold(createPipeline({ concurrencyLimit })).runs).toEqual([]);
  });

  it('takes the name of its retry when it has none', () => {
    const named = [{}, { retry: { name: 'r' } }, { name: 'p', retry: { name: 'r' } }].map(createPipeline);
    expect(named.map(({ name }) => name)).toEqual(['default', 'r', 'p']);
  });

  it('lends its name and clock to a policy that leaves them undefined', async () => {
    const { call, clock } = harness({ timeLimit: { duration: '1h', name: undefined, clock: undefined } });
    const controller = new AbortController();
    const seen = call(never, { signal: controller.signal });
    await clock.advance(3_600_000);
    controller.abort();
    expect(seen.value?.policy).toBe('sms');
  });

  it('lets a policy keep a name of its own', () => {
    expect(harness({ circuitBreaker: { name: 'own' } }).circuitBreaker.name).toBe('own');
  });

  it('sleeps on the clock of a shared retry', async () => {
    const clock = new ManualClock();
    const call = hold(createPipeline({ retry: new RetryPolicy({ clock }) }));
    await call.fail();
    await clock.advance(1000);
    expect(call.runs).toHaveLength(2);
  });

  it("tells a shared policy's listener and its own, each once", async () => {
    const heard: any[] = [];
    const onEvent = ({ type }) => heard.push(type);
    const { call, events } = harness({
      retry: new RetryPolicy({ maxRetries: 0, onEvent }),
      circuitBreaker: new CircuitBreakerPolicy({ minimumNumberOfCalls: 1, onEvent }),
    });
    call(throwing('down'));
    await settle();
    expect(heard).toEqual(['circuit-state', 'retry']);
    expect(events.map(({ type }) => type)).toEqual(heard);
  });

  it('publishes to no one, and warns of nothing, without a listener', async () => {
    const warnings = captureWarnings();
    await expect(new RetryPolicy({ maxRetries: 0 }).execute(throwing('down'))).rejects.toBe('down');
    await expect(createPipeline({ retry: { maxRetries: 0, onEvent() {} } }).execute(throwing(1))).rejects.toBe(1);
    expect(warnings).toEqual([]);
  });

  it('counts each call by its whole duration', async () => {
    const { hold, clock, pipeline } = harness();
    await clock.advance(7);
    for (const duration of [5, 6, 60_000, 60_001]) {
      const call = hold();
      await clock.advance(duration);
      await call.succeed();
    }
    expect([...pipeline.durations.counts]).toEqual([1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1]);
    expect(pipeline.durations.total).toBe(120_012);
  });
});

describe('a policy used alone', () => {
  it.each([
    [RetryPolicy, {}, 'pending'],
    [RateLimitPolicy, { limit: 1, maxWait: 0 }, 'RateLimitExceededError'],
    [ConcurrencyLimitPolicy, { limit: 1, maxQueue: 0 }, 'ConcurrencyLimitExceededError'],
    [CircuitBreakerPolicy, { state: 'forced-open' }, 'CircuitOpenError'],
    [TimeLimitPolicy, { duration: 5 }, 'TimeLimitExceededError'],
  ])('%p guards its calls', async (Type: any, options, outcome) => {
    const clock = new ManualClock();
    const policy = new Type({ ...options, clock });
    hold(policy);
    const second = observe(policy.execute(Type === RetryPolicy ? throwing('down') : never));
    await clock.advance(5);
    expect([policy.name, second.value?.name ?? second.state]).toEqual(['default', outcome]);
  });
});
