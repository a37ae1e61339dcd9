import { describe, expect, it } from '@jest/globals';
import { errorWith, harness, never, observe, settle, throwing } from '../../../../../test/support/harness.js';
import { ALL_KINDS, descriptionOf, DESCRIPTIONS } from '../policy-kinds.js';

const about = (kind): any => descriptionOf(kind);
const down = throwing(errorWith({ status: 503 }));

/** What a scrape would read of one policy. */
function seriesOf(kind, made) {
  const read = (series) => (series.value ?? series.byOutcome ?? series.byMethodAndOutcome)(made[kind], made.pipeline);
  return Object.fromEntries(about(kind).series.map((series) => [series.name, read(series)]));
}

it('lists the policies in the order that a call meets them', () => {
  expect(DESCRIPTIONS.map(({ kind, decorator }) => [kind, decorator.name, decorator.shorthand])).toEqual([
    ['fallback', '@Fallback', undefined],
    ['retry', '@Retryable', undefined],
    ['hedge', '@Hedge', 'delay'],
    ['rateLimit', '@RateLimit', undefined],
    ['concurrencyLimit', '@ConcurrencyLimit', 'limit'],
    ['circuitBreaker', '@CircuitBreaker', undefined],
    ['timeLimit', '@TimeLimit', 'duration'],
  ]);
});

describe.each<string>(ALL_KINDS)('the description of %s', (kind) => {
  const { config, options, series, type } = about(kind);

  it('explains each setting and each series in a sentence', () => {
    const explained = ({ rules }) => Object.values<any>(rules).filter((rule) => 'help' in rule);
    const groups = explained(options).flatMap(({ group }) => group ?? []);
    const texts = series.map(({ help }) => help);
    for (const spec of [options, ...groups]) {
      expect(explained(spec).length).toBeGreaterThan(0);
      texts.push(...explained(spec).map(({ help }) => help));
    }
    for (const text of texts) expect(text).toMatch(/\w.*\.$/);
  });

  it('lets every call by, once and untouched, when it is turned off', async () => {
    const { call, clock } = harness({ [kind]: new type(config.whenOff({ handler: () => 'fallback' })) });
    let runs = 0;
    const calls = Array.from({ length: 200 }, () => call(() => (runs++, down())));
    await clock.advance(10_000);
    const later = call(() => 'ran');
    await settle();

    expect([runs, later.value]).toEqual([200, 'ran']);
    expect(new Set(calls.map(({ value }) => value.status))).toEqual(new Set([503]));
  });
});

it('names the settings that a running policy cannot change', () => {
  const entries = DESCRIPTIONS.flatMap(({ kind, config }) => (config.needRestart ? [[kind, config.needRestart]] : []));
  expect(Object.fromEntries(entries)).toEqual({
    rateLimit: ['perKey', 'shared'],
    concurrencyLimit: ['perKey'],
    circuitBreaker: ['perKey'],
  });
});

describe('what a scrape and describe() read', () => {
  it('of a fallback, a retry, a hedge and a time limit', async () => {
    const options = {
      fallback: { handler: () => 1 },
      retry: { maxRetries: 1, delay: 0 },
      hedge: { delay: 5, budget: '100%' },
    };
    const made = harness({ ...options, timeLimit: { duration: 10 } });
    made.call(never);
    await made.clock.advance(100);

    expect(seriesOf('fallback', made)).toEqual({
      fallback_calls_total: { success: 1, failure: 0 },
      fallback_stopped_total: 0,
    });
    expect(seriesOf('retry', made)).toEqual({
      retry_attempts_total: { success: 0, retried: 1, exhausted: 1, not_retried: 0 },
      retry_stopped_total: 0,
    });
    expect(seriesOf('hedge', made)).toEqual({
      hedge_started_total: 2,
      hedge_won_total: 0,
      hedge_stopped_total: 0,
      hedge_denied_total: 0,
    });
    expect(seriesOf('timeLimit', made)).toEqual({ time_limit_exceeded_total: 4 });
  });

  it('of a rate limit', async () => {
    const made = harness({ rateLimit: { limit: 2, period: 1000, burst: 2, maxWait: 500 } });
    for (let n = 0; n < 6; n++) made.call(never);

    expect(seriesOf('rateLimit', made)).toEqual({
      rate_limit_queued: 1,
      rate_limit_permitted_total: 2,
      rate_limit_refused_total: 3,
    });
    expect(about('rateLimit').state(made.rateLimit)).toEqual({ queued: 1 });
  });

  it('of a concurrency limit', async () => {
    const made = harness({ concurrencyLimit: { limit: 3, maxQueue: 2 } });
    const calls = Array.from({ length: 9 }, () => made.hold());
    await calls[0].abort();

    expect(seriesOf('concurrencyLimit', made)).toEqual({
      concurrency_limit_slots: 3,
      concurrency_limit_active: 3,
      concurrency_limit_queued: 2,
      concurrency_limit_abandoned: 1,
      concurrency_limit_refused_total: 4,
    });
    expect(about('concurrencyLimit').state(made.concurrencyLimit)).toEqual({
      limit: 3,
      active: 3,
      queued: 2,
      abandoned: 1,
    });
  });

  it('of a breaker', async () => {
    const made = harness({ circuitBreaker: { minimumNumberOfCalls: 4, slowCallDurationThreshold: 10 } });
    const slow = made.hold();
    await made.clock.advance(11);
    await slow.succeed();
    for (let n = 0; n < 5; n++) await made.pipeline.execute(down).catch(() => {});

    expect(seriesOf('circuitBreaker', made)).toEqual({
      circuit_breaker_state: 1,
      circuit_breaker_forced: 0,
      circuit_breaker_failure_ratio: 0.75,
      circuit_breaker_slow_call_ratio: 0.25,
      circuit_breaker_slow_calls_total: 1,
      circuit_breaker_calls_total: { success: 1, failure: 3, ignored: 0, refused: 2 },
    });
    const state = { state: 'open', mode: 'auto', failureRate: 75, slowCallRate: 25 };
    const why = { trippedBy: 'failure-rate', lastErrors: expect.stringContaining('Error') };
    const times = { openSince: expect.stringMatching(/Z$/), nextProbeAt: expect.stringMatching(/Z$/) };
    expect(about('circuitBreaker').state(made.circuitBreaker)).toEqual({ ...state, ...why, ...times });
    expect(about('circuitBreaker').series.flatMap(({ aggregator }) => aggregator ?? [])).toEqual([
      'max',
      'max',
      'average',
      'average',
    ]);
  });

  it('of a breaker that is forced closed', () => {
    const made = harness({ circuitBreaker: { state: 'forced-closed' } });
    expect(seriesOf('circuitBreaker', made)).toMatchObject({ circuit_breaker_state: 0, circuit_breaker_forced: 1 });
  });

  it.each([
    ['rateLimit', 'rate_limit', { limit: 9 }, {}],
    ['concurrencyLimit', 'concurrency_limit', { limit: 9 }, {}],
    ['circuitBreaker', 'circuit_breaker', {}, { circuit_breaker_open_keys: 0 }],
  ])('of the keys of %s', (kind, prefix, options, more) => {
    const made = harness({ [kind]: { ...options, perKey: true, maxKeys: 2 } });
    for (const key of ['a', 'b', 'c']) observe(made.pipeline.execute(never, { key }));

    const series = seriesOf(kind, made);
    expect(series).toMatchObject({ [`${prefix}_keys`]: 2, ...more });
    expect(series[`${prefix}_key_overflows_total`]).toBeGreaterThan(0);
  });
});

describe("a caller's worst case", () => {
  const inner = { attempts: 1, timeLimit: undefined, longest: 100, hasUnboundedQueue: false };

  it.each([
    ['timeLimit', { duration: 30 }, { timeLimit: 30, longest: 30 }],
    ['rateLimit', { limit: 1, maxWait: 7 }, { longest: 107 }],
    ['concurrencyLimit', { limit: 1, maxWait: 7 }, { longest: 107 }],
    ['concurrencyLimit', { limit: 1 }, { hasUnboundedQueue: true }],
    ['hedge', { delay: 20, maxHedges: 2 }, { longest: 140 }],
    ['hedge', { delay: 100 }, { longest: 100 }],
    ['retry', { maxRetries: 2, delay: 10, maxDelay: 15 }, { attempts: 3, longest: 330 }],
    ['retry', { maxRetries: 2, delay: 10, jitter: '10%' }, { attempts: 3, longest: 132_300 }],
    ['retry', { maxRetries: 2, delay: '50s', multiplier: 2 }, { attempts: 3, longest: 160_300 }],
    ['fallback', { handler() {} }, { plus: ['its fallback'] }],
    ['rateLimit', { limit: 1, maxWait: 7, shared: true }, { longest: 107, plus: ['its store'] }],
    ['retry', { maxRetries: 1000, maxDelay: 10 }, { attempts: 1001, longest: 110_100 }],
    ['retry', { maxRetries: 9, delay: 10, maxDuration: 50 }, { attempts: 10, longest: 150 }],
  ])('under %s %j', (kind, options, expected) => {
    const { type, worstCase } = about(kind);
    expect(worstCase(new type(options), inner)).toEqual({ ...inner, ...expected });
  });
});

describe('defaults that depend on where an option is written', () => {
  const adjusted = (kind, layers) =>
    about(kind).config.adjust({
      defaults: { given: 1 },
      section: {},
      decorator: {},
      instance: {},
      isOnRoute: false,
      ...layers,
    });
  const delay = { delay: 5 };

  it.each([
    [{ instance: delay, decorator: delay }, '20%'],
    [{ section: delay }, '20%'],
    [{ section: delay, decorator: delay }, undefined],
    [{}, undefined],
  ])('a retry with %j has the jitter %s', (layers, jitter) => {
    expect(adjusted('retry', layers).defaults).toEqual({ given: 1, jitter });
  });

  it('a section can forbid repeats, but cannot promise that they are safe', () => {
    const sectionWith = (idempotent) => adjusted('retry', { section: { idempotent, delay: 5 } }).section;
    expect([sectionWith(false), sectionWith(true)]).toEqual([{ idempotent: false, delay: 5 }, delay]);
  });

  it('a retry that forbids repeats stays when retries are turned off', () => {
    const { staysWhenOff, whenOff } = about('retry').config;
    expect([false, true, undefined].map((idempotent) => staysWhenOff({ idempotent }))).toEqual([true, false, false]);
    expect(whenOff({ idempotent: false })).toEqual({ maxRetries: 0, idempotent: false });
  });

  it("a route's queue is bounded", () => {
    expect(adjusted('concurrencyLimit', { isOnRoute: true }).defaults).toEqual({ maxQueue: 1000, maxWait: 30_000 });
    expect(adjusted('concurrencyLimit', {}).defaults).toEqual({ given: 1 });
  });

  it.each([
    [{ instance: { limit: 1 }, decorator: { limit: 5 } }, undefined],
    [{ decorator: { limit: 1 } }, undefined],
    [{ instance: { limit: 5 }, decorator: { limit: 1 } }, {}],
  ])("a section's adaptive is for limits and not for locks: %j", (layers, adaptive) => {
    expect(adjusted('concurrencyLimit', { section: { limit: 9, adaptive: {} }, ...layers }).section).toEqual({
      limit: 9,
      adaptive,
    });
  });

  it('turning limits off tells of a lock that is lost', () => {
    expect([1, 2].map((limit) => about('concurrencyLimit').config.lostWhenOff({ limit }))).toEqual([
      'the lock',
      undefined,
    ]);
  });
});

it.each([
  ['retry', { whenResult: () => true }, { isObservable: true }, 'whenResult cannot hold back'],
  ['retry', { whenResult: () => true }, { isObservable: false }, undefined],
  ['retry', {}, { isObservable: true }, undefined],
  ['hedge', {}, { isObservable: true }, 'would send twice'],
  ['hedge', {}, { isObservable: false }, undefined],
  ['fallback', { handler: 'cahced' }, { holder: { cached() {} } }, 'falls back on "cahced"'],
  ['fallback', { handler: 'cached' }, { holder: { cached() {} } }, undefined],
  ['fallback', { handler: 'cached' }, {}, undefined],
  ['fallback', { handler: () => 1 }, { holder: {} }, undefined],
])('the decorator of %s with %j on %j objects with: %s', (kind, options, method, objection) => {
  expect(about(kind).decorator.objectTo(options, method)).toEqual(objection && expect.stringContaining(objection));
});
