import { describe, expect, it, jest } from '@jest/globals';
import {
  captureWarnings,
  errorWith,
  harness,
  ManualClock,
  observe,
  retrying,
  settle,
  throwing,
} from '../../../../../../test/support/harness.js';
import { MethodRetryEvent, PermanentError, RetryPolicy, RetryTemplate } from '../../index.js';

const down = throwing('down');
const trap = () => {
  throw new Error('trap');
};

describe('a retry', () => {
  it('makes four calls a second apart by default, and throws the last error itself', async () => {
    const errors = [1, 2, 3, 4].map((n) => new Error(`${n}`));
    const { value, times, attempts } = await retrying({}, ({ attempt }) => Promise.reject(errors[attempt - 1]));
    expect(value).toBe(errors[3]);
    expect(times).toEqual([0, 1000, 2000, 3000]);
    expect(attempts).toEqual({ success: 0, retried: 3, exhausted: 1, not_retried: 0 });
  });

  it('stops at the first success', async () => {
    const warnings = captureWarnings();
    const { state, value, attempts } = await retrying({}, ({ attempt }) => (attempt < 2 ? down() : 'done'));
    expect([state, value, warnings]).toEqual(['resolved', 'done', []]);
    expect(attempts).toEqual({ success: 1, retried: 1, exhausted: 0, not_retried: 0 });
  });

  it("reads Spring Boot's spellings", async () => {
    const options = { maxAttempts: 4, initialIntervalMs: 200, multiplier: 2, maxIntervalMs: 500 };
    expect((await retrying(options, down)).times).toEqual([0, 200, 600, 1100]);
  });

  it('publishes every failed attempt, with the coming delay', async () => {
    const { events } = await retrying({ maxRetries: 1, delay: 0 }, down);
    expect(events[0]).toBeInstanceOf(MethodRetryEvent);
    expect(events).toEqual([
      { type: 'retry', method: 'sms', attempt: 1, error: 'down', delayMs: 0, last: false },
      { type: 'retry', method: 'sms', attempt: 2, error: 'down', delayMs: undefined, last: true },
    ]);
  });

  it('publishes an error that it does not retry as the last', async () => {
    const { events, attempts } = await retrying({}, throwing(new PermanentError()));
    expect(events).toMatchObject([{ attempt: 1, last: true }]);
    expect(attempts).toEqual({ success: 0, retried: 0, exhausted: 0, not_retried: 1 });
  });

  it('retries a result that whenResult rejects, and returns the last one', async () => {
    const options = { includes: ['Other'], whenResult: (value) => value < 3 };
    expect(await retrying(options, ({ attempt }) => attempt)).toMatchObject({
      value: 3,
      events: [{ error: 1 }, { error: 2 }],
    });
    expect(await retrying(options, () => 0)).toMatchObject({ state: 'resolved', value: 0, attempts: { exhausted: 1 } });
  });

  it.each([
    ['when', 'throws', () => trap(), down, /threw Error/],
    ['whenResult', 'throws', () => trap(), () => 1, /threw Error/],
    ['whenResult', 'is async', async () => false, () => 1, /must not be async/],
  ])('takes a %s that %s for false, and warns', async (key, _how, predicate, work, text) => {
    const warnings = captureWarnings();
    expect((await retrying({ [key]: predicate }, work)).times).toEqual([0]);
    expect(warnings).toEqual([[expect.stringMatching(text), 'ResilienceWarning']]);
  });

  it('still retries when its source of randomness throws', async () => {
    captureWarnings();
    expect((await retrying({ maxRetries: 1, jitter: 100, random: () => trap() }, down)).times).toEqual([0, 1000]);
  });

  it("draws its jitter from the pipeline's random, else from Math.random", async () => {
    jest.spyOn(Math, 'random').mockReturnValue(0.25);
    for (const [random, delayMs] of [
      [() => 0.5, 1050],
      [undefined, 1025],
    ]) {
      const { call, events } = harness({ retry: { jitter: 100 }, random });
      call(down);
      await settle();
      expect(events).toMatchObject([{ delayMs }]);
    }
  });

  it('begins no retry after maxDuration', async () => {
    for (const [maxDuration, runs] of [
      [2000, 3],
      [1999, 2],
    ]) {
      const { call, clock, events } = harness({ retry: { maxDuration } });
      await clock.advance(500);
      call(down);
      await clock.advance(9000);
      expect(events).toHaveLength(runs);
    }
  });
});

describe('Retry-After', () => {
  it.each([
    ['lengthens the wait', '5', {}, [0, 5000]],
    ['never shortens it', '1', { delay: '2s' }, [0, 2000]],
    ['is obeyed up to a minute', '60', {}, [0, 60_000]],
    ['fails the call now past a minute', '61', {}, [0]],
    ['is obeyed up to maxDelay', '120', { maxDelay: '2m' }, [0, 120_000]],
    ['fails the call now past maxDelay', '3', { maxDelay: '2s' }, [0]],
    ['fails the call now past maxDuration', '3', { maxDuration: '2s' }, [0]],
  ])('%s', async (_title, header, options, times) => {
    const error = errorWith({ status: 503, headers: { 'retry-after': header } });
    expect(await retrying({ maxRetries: 1, ...options }, throwing(error))).toMatchObject({ times, value: error });
  });

  it('is read from a response that whenResult rejects', async () => {
    const response = () => new Response(null, { status: 429, headers: { 'Retry-After': '7' } });
    expect((await retrying({ maxRetries: 1, whenResult: ({ ok }) => !ok }, response)).times).toEqual([0, 7000]);
  });
});

describe('nested retries', () => {
  /** How often the innermost work runs under these layers, the outermost first. */
  async function callsUnder(layers, error, rethrow = (error) => error) {
    const clock = new ManualClock();
    let calls = 0;
    const outermost = layers.reduceRight(
      (work, retry) => () =>
        harness({ clock, retry })
          .pipeline.execute(work)
          .catch((error) => Promise.reject(rethrow(error))),
      () => (calls++, Promise.reject(error)),
    );
    observe(outermost());
    await clock.advance(3_600_000);
    return calls;
  }

  it.each([[new Error('down')], [Object.freeze({})], ['down'], [undefined]])('do not multiply on %p', async (error) => {
    expect(await callsUnder([{}, {}, {}], error)).toBe(4);
  });

  it.each([[new Error('down')], ['down']])('know %p inside a wrapper', async (error) => {
    expect(await callsUnder([{}, {}], error, (cause) => new Error('wrapped', { cause }))).toBe(4);
  });

  it('know the error through a layer without a retry', async () => {
    expect(await callsUnder([{}, undefined, {}], new Error('down'))).toBe(4);
  });

  it.each([{ maxDuration: 1000 }, { budget: { ratio: 0, minPerSecond: 0.1 } }])(
    'do not multiply when the inner one runs out of %p',
    async (inner) => {
      expect(await callsUnder([{}, inner], new Error('down'))).toBe(2);
    },
  );

  it.each([{ maxRetries: 0 }, { includes: ['Other'] }])(
    'leave an error to the outer one if the inner, with %p, never retried',
    async (inner) => {
      expect(await callsUnder([{}, inner], new Error('down'))).toBe(4);
    },
  );

  it.each([
    [new Error('a'), new Error('b')],
    ['a', 'b'],
    ['a', {}],
    [{}, undefined],
  ])('retry another error than %p: %p', async (error, other) => {
    expect(await callsUnder([{}, {}], error, () => other)).toBe(16);
  });

  it('multiply where the outer one asks for it', async () => {
    expect(await callsUnder([{ retryExhausted: true }, {}], new Error('down'))).toBe(16);
  });

  it('remember each error that parallel inner calls gave up on', async () => {
    const { call, clock, events } = harness({ retry: {} });
    const inner = harness({ clock, retry: {} }).pipeline;
    const errors = [new Error('a'), new Error('b')];
    call(() => Promise.allSettled(errors.map((error) => inner.execute(throwing(error)))).then(throwing(errors[0])));
    await clock.advance(60_000);
    expect(events).toMatchObject([{ last: true }]);
  });

  it('retry the same error object as usual in a later call', async () => {
    const error = new Error('down');
    await callsUnder([{}, {}], error);
    expect(await callsUnder([{}], error)).toBe(4);
  });
});

describe('a retry budget', () => {
  function budgeted(budget) {
    const { call, clock, events } = harness({ retry: { maxRetries: 1, delay: 0, budget } });
    const run = async (count, work: any = down) => {
      events.length = 0;
      for (let n = 0; n < count; n++) call(work);
      await clock.advance(0);
      return events.filter(({ last }) => !last).length;
    };
    return { clock, run };
  }

  it('allows 10 retries a second and a fifth of the first attempts by default', async () => {
    expect(await budgeted({}).run(200)).toBe(140);
  });

  it('is earned by successes too, but not by retries', async () => {
    const { run } = budgeted({ ratio: 0.5, minPerSecond: 0 });
    await run(10, () => 'done');
    expect([await run(20), await run(2)]).toEqual([15, 1]);
  });

  it('gives a retry back after 10 s', async () => {
    const { run, clock } = budgeted({ ratio: 0, minPerSecond: 0.5 });
    await clock.advance(500);
    expect(await run(9)).toBe(5);
    await clock.advance(9999);
    expect(await run(9)).toBe(0);
    await clock.advance(1);
    expect(await run(9)).toBe(5);
  });

  it('forgets first attempts after 10 s, also for a call that is under way', async () => {
    const { call, clock, events } = harness({ retry: { delay: '10s', budget: { ratio: 1, minPerSecond: 0 } } });
    call(down);
    await clock.advance(60_000);
    expect(events.map(({ last }) => last)).toEqual([false, true]);
  });
});

describe('RetryTemplate', () => {
  class Down extends Error {}
  class Fatal extends Down {}

  async function timesOf(build, error) {
    const clock = new ManualClock();
    const times: number[] = [];
    observe(new RetryTemplate(build(clock)).invoke(() => (times.push(clock.now()), Promise.reject(error))));
    await clock.advance(60_000);
    return times;
  }
  const built = (clock) =>
    RetryPolicy.builder()
      .includes(Down)
      .includes('EAGAIN')
      .excludes(Fatal)
      .excludes('EFATAL')
      .maxRetries(4)
      .delay(100)
      .multiplier(3)
      .maxDelay('1s')
      .jitter('50%')
      .clock(clock)
      .options({ random: () => 0 })
      .build();

  it('retries as its builder says', async () => {
    expect(await timesOf(built, new Down())).toEqual([0, 50, 200, 650, 1150]);
    expect(await timesOf(built, errorWith({ code: 'EAGAIN' }))).toHaveLength(5);
  });

  it.each([new Error(), new Fatal(), Object.assign(new Down(), { code: 'EFATAL' })])(
    'does not retry %p (%#)',
    async (error) => {
      expect(await timesOf(built, error)).toEqual([0]);
    },
  );

  it('takes options, or nothing, and a signal', async () => {
    expect(await timesOf((clock) => ({ clock, maxRetries: 1 }), 'down')).toEqual([0, 1000]);
    await expect(new RetryTemplate().invoke(() => 1, { signal: AbortSignal.abort('gone') })).rejects.toBe('gone');
  });
});
