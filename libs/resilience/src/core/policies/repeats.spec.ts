import { describe, expect, it } from '@jest/globals';
import {
  captureWarnings,
  errorWith,
  harness,
  ManualClock,
  never,
  observe,
  retrying,
  settle,
  throwing,
} from '../../../../../test/support/harness.js';
import { CircuitOpenError, classify, createPipeline, detached } from '../index.js';

const HOUR = 3_600_000;
const lostReply = () => errorWith({ status: 504 });
const notSent = () => errorWith({ code: 'ECONNREFUSED' });

/** `checkout` runs under the given options. `charge` is not idempotent, and counts the times that its work began. */
function shop(checkoutOptions: object = { retry: {} }, chargeOptions: object = {}) {
  const clock = new ManualClock();
  const outer = harness({ name: 'checkout', clock, ...checkoutOptions });
  const inner = harness({ name: 'charge', clock, retry: { idempotent: false, maxRetries: 0 }, ...chargeOptions });
  const world = {
    clock,
    outer,
    inner,
    charges: 0,
    attempts: 0,
    sleep: (ms) => new Promise((resolve) => clock.setTimer(resolve as never, ms)),
    charge: (answer) => inner.pipeline.execute(() => (world.charges++, answer())),
    async checkout(work, time = HOUR) {
      const seen = outer.call((context) => (world.attempts++, work(context)));
      await clock.advance(time);
      return seen;
    },
  };
  return world;
}

describe('a charge that may have happened', () => {
  it.each([
    ['as it is', (error) => Promise.reject(error)],
    ['wrapped', (cause) => Promise.reject(new Error('checkout failed', { cause }))],
    ['replaced', () => Promise.reject(new Error('checkout failed'))],
    ['replaced by an error that had no effect', () => Promise.reject(notSent())],
    ['replaced by a string', () => Promise.reject('failed')],
  ])('is not repeated by an outer retry that gets its error %s', async (_how, rethrow) => {
    const world = shop();
    const { value } = await world.checkout(() => world.charge(throwing(lostReply())).catch(rethrow));
    expect([world.charges, classify(value).mayHaveHappened]).toEqual([1, true]);
  });

  it('is not repeated by any of several outer retries', async () => {
    const world = shop();
    const middle = createPipeline({ clock: world.clock, retry: { retryExhausted: true }, onEvent() {} });
    await world.checkout(() => middle.execute(() => world.charge(throwing(lostReply()))));
    expect(world.charges).toBe(1);
  });

  it("is not repeated for an outer retry's whenResult", async () => {
    const world = shop({ retry: { whenResult: (value) => value === 'failed' } });
    const { value } = await world.checkout(() => world.charge(throwing(lostReply())).catch(() => 'failed'));
    expect([world.charges, value]).toEqual([1, 'failed']);
  });

  it('is not repeated when the outer attempt times out while it runs', async () => {
    const world = shop({ retry: {}, timeLimit: { duration: 100 } });
    await world.checkout(() => world.charge(never));
    expect(world.charges).toBe(1);
  });

  it('is not repeated when the outer attempt fails beside it', async () => {
    const world = shop();
    await world.checkout(() => Promise.all([world.charge(never), Promise.reject(notSent())]));
    expect(world.charges).toBe(1);
  });

  it('is not repeated when the call that began it has already returned', async () => {
    const world = shop();
    const later = () => void world.sleep(10).then(() => world.charge(never));
    await world.checkout(async () => {
      await createPipeline().execute(later);
      await world.sleep(20);
      throw notSent();
    });
    expect(world.charges).toBe(1);
  });

  it('is not forgotten when a second charge has no effect', async () => {
    const world = shop();
    await world.checkout(() => world.charge(throwing(lostReply())).catch(() => world.charge(throwing(notSent()))));
    expect(world.attempts).toBe(1);
  });

  it('is repeated by an outer retry that says idempotent: true', async () => {
    const world = shop({ retry: { idempotent: true } });
    await world.checkout(() => world.charge(throwing(lostReply())));
    expect([world.charges, world.outer.events.filter(({ type }) => type !== 'retry')]).toEqual([4, []]);
  });

  it('is named in an event, which says why the outer call was not retried', async () => {
    const world = shop();
    await world.checkout(() => world.charge(throwing(lostReply())));
    expect(world.outer.events).toMatchObject([
      { type: 'nested-effect', method: 'checkout', nested: 'charge', effect: 'uncertain', retried: false },
      { type: 'retry', last: true },
    ]);
  });

  it("does not stop another call's retries", async () => {
    const world = shop();
    await world.checkout(() => world.charge(throwing(lostReply())));
    await world.checkout(throwing(lostReply()));
    expect(world.attempts).toBe(1 + 4);
  });

  it('is not repeated for its own whenResult, nor by the retry around it', async () => {
    const world = shop({ retry: {} }, { retry: { idempotent: false, whenResult: ({ status }) => status >= 400 } });
    await world.checkout(() => world.charge(() => ({ status: 504 })).then(throwing(new Error('failed'))));
    expect(world.charges).toBe(1);
  });
});

describe('a charge that cannot have happened', () => {
  it('is repeated by an outer retry', async () => {
    const world = shop();
    const { value } = await world.checkout(() => world.charge(throwing(notSent())));
    expect([world.attempts, classify(value).mayHaveHappened]).toEqual([4, false]);
  });

  it('is repeated when the outer attempt times out while it still queues', async () => {
    const world = shop({ retry: {}, timeLimit: { duration: 100 } }, { concurrencyLimit: { limit: 1 } });
    world.inner.hold();
    await world.checkout(() => world.charge(never));
    expect([world.attempts, world.charges]).toEqual([4, 0]);
  });

  it('is repeated when the outer attempt times out while it sleeps', async () => {
    const world = shop({ retry: {}, timeLimit: { duration: 100 } }, { retry: { idempotent: false } });
    await world.checkout(() => world.charge(throwing(notSent())));
    expect(world.attempts).toBe(4);
  });

  it('is repeated for its own whenResult', async () => {
    const { times } = await retrying({ idempotent: false, whenResult: () => true }, () => ({ status: 429 }));
    expect(times).toHaveLength(4);
  });
});

describe('a charge that succeeded before the work around it failed', () => {
  const chargeThenFail = (world) => world.checkout(() => world.charge(() => 'paid').then(throwing(notSent())));

  it.each([{}, { idempotent: false }])('is not repeated by a retry with %j, which says why', async (retry) => {
    const world = shop({ retry });
    const { value } = await chargeThenFail(world);
    expect([world.charges, classify(value).uncertain, world.outer.retry.stoppedByEffects]).toEqual([1, true, 1]);
    expect(world.outer.events[0]).toMatchObject({ nested: 'charge', effect: 'succeeded', retried: false });
  });

  it('is repeated by a retry that says idempotent: true, which publishes that once and logs nothing', async () => {
    const world = shop({ retry: { idempotent: true } });
    await chargeThenFail(world);
    const events = world.outer.events.filter(({ type }) => type === 'nested-effect');
    expect([world.charges, events[0].toLogLine()]).toEqual([4, undefined]);
    expect(events).toMatchObject([{ method: 'checkout', nested: 'charge', effect: 'succeeded', retried: true }]);
  });

  it('gets one process warning, with both names and the way out, where nobody listens', async () => {
    const warnings = captureWarnings();
    const world = shop({ retry: {}, onEvent: undefined });
    await chargeThenFail(world);
    await chargeThenFail(world);
    expect(warnings).toEqual([[expect.stringMatching(/^checkout .* charge.*idempotent: true/), 'ResilienceWarning']]);
  });

  it('is not mentioned when the failure is not retried', async () => {
    const world = shop({ retry: { maxRetries: 0 } });
    await chargeThenFail(world);
    expect(world.outer.events.map(({ type }) => type)).toEqual(['retry']);
  });
});

describe('a charge that is declined', () => {
  const declined = () => errorWith({ status: 402 });

  it('is not uncertain, and does not keep the work around it from being retried', async () => {
    const world = shop();
    const { value } = await world.checkout(() => world.charge(throwing(declined())).catch(throwing(notSent())));
    expect([world.attempts, classify(value).uncertain]).toEqual([4, false]);
  });

  it('is uncertain when another charge inside it has succeeded', async () => {
    const world = shop();
    const { value } = await world.checkout(() => world.charge(() => world.charge(() => 1).then(throwing(declined()))));
    expect([world.attempts, classify(value).uncertain]).toEqual([1, true]);
  });
});

it('a call that fails while a charge under it still queues is uncertain, since the charge goes ahead', async () => {
  const world = shop({}, { concurrencyLimit: { limit: 1 } });
  const holder = world.inner.hold();
  const { value } = await world.checkout(() => Promise.all([world.charge(() => 'paid'), Promise.reject(notSent())]));
  await holder.succeed();
  expect([world.charges, classify(value).uncertain]).toEqual([1, true]);
});

describe('a fallback to a second provider', () => {
  const WAYS = [
    ['after a 504', (world) => world.charge(throwing(lostReply()))],
    ['after a success', (world) => world.charge(() => 'paid').then(throwing(notSent()))],
    ['while the charge runs', (world) => Promise.all([world.charge(never), Promise.reject(notSent())])],
  ] as const;
  const handler = () => 'paid elsewhere';

  it.each(WAYS)('does not pay %s, and says why', async (_when, work) => {
    const world = shop({ fallback: { handler } });
    const { state, value } = await world.checkout(() => work(world));
    expect([state, classify(value).uncertain, world.outer.fallback.stoppedByEffects]).toEqual(['rejected', true, 1]);
    expect(world.outer.events[0].toLogLine().message).toMatch(/^checkout does not fall back, since charge.*true/);
  });

  it.each(WAYS)('that says idempotent: true is asked %s', async (_when, work) => {
    const world = shop({ fallback: { handler, idempotent: true } });
    expect((await world.checkout(() => work(world))).value).toBe('paid elsewhere');
  });

  it.each([
    ['does not pay after its 504', lostReply, 'rejected'],
    ['pays when it was never sent', notSent, 'resolved'],
  ])('on the marked method itself %s', async (_what, error, state) => {
    const world = shop({ fallback: { handler }, retry: { idempotent: false } });
    expect((await world.checkout(throwing(error()))).state).toBe(state);
  });

  it('does not pay for an earlier attempt, when a breaker refuses the last', async () => {
    const circuitBreaker = { minimumNumberOfCalls: 1 };
    const world = shop({ fallback: { handler }, retry: { idempotent: true }, circuitBreaker });
    const { value } = await world.checkout(() => world.charge(throwing(lostReply())));
    expect([value.name, classify(value).uncertain]).toEqual(['CircuitOpenError', true]);
  });

  it('keeps what the failed attempt left running from paying too', async () => {
    const world = shop({ fallback: { handler } });
    const late = () => world.sleep(10).then(() => world.charge(() => 'paid'));
    const { value } = await world.checkout(() => Promise.all([late(), Promise.reject(notSent())]));
    expect([value, world.charges]).toEqual(['paid elsewhere', 0]);
  });
});

describe('a charge that begins after its attempt was given up for a retry', () => {
  /** The first attempt fails at once, but leaves a branch running that charges `after` ms later. */
  function straggle(world, after, around = (step) => step()) {
    const late: any = {};
    const branch = () =>
      world.sleep(after).then(() =>
        observe(
          around(() => world.charge(() => 'paid')),
          late,
        ),
      );
    const work = ({ attempt }) => (attempt > 1 ? 'done' : Promise.all([branch(), Promise.reject(notSent())]));
    return world.checkout(work).then(() => late);
  }

  it.each([10, 299_999])('is refused %d ms later', async (after) => {
    const world = shop();
    const late = await straggle(world, after);
    expect(world.charges).toBe(0);
    expect(late.value.message).toMatch(/^charge was not called.*detached/);
  });

  it('is refused under a further call too', async () => {
    const world = shop();
    await straggle(world, 10, (step) => createPipeline().execute(step));
    expect(world.charges).toBe(0);
  });

  it('is refused for as long as the work of a timed-out attempt runs, and five minutes more', async () => {
    const world = shop({ retry: { maxRetries: 1 }, timeLimit: { duration: 100 } });
    const charge = () => world.charge(() => 'paid').catch(() => 'refused');
    const results: unknown[] = [];
    await world.checkout(async ({ attempt }) => {
      if (attempt > 1) return;
      await world.sleep(600_000);
      results.push(await charge());
      for (const wait of [299_999, 300_000]) void world.sleep(wait).then(async () => results.push(await charge()));
    });
    expect(results).toEqual(['refused', 'refused', 'paid']);
  });

  it('is refused for as long as a call that the attempt made still runs', async () => {
    const world = shop();
    const slowCall = () => createPipeline().execute(() => world.sleep(600_000).then(() => world.charge(() => 'paid')));
    await world.checkout(({ attempt }) => attempt > 1 || Promise.all([slowCall(), Promise.reject(notSent())]));
    expect(world.charges).toBe(0);
  });

  it('is made five minutes later, when it is more likely to come from a pooled socket', async () => {
    const world = shop();
    expect((await straggle(world, 300_000)).value).toBe('paid');
  });

  it('is made when it is detached', async () => {
    expect((await straggle(shop(), 10, detached)).value).toBe('paid');
  });

  it('is made when the retry says idempotent: true', async () => {
    expect((await straggle(shop({ retry: { idempotent: true } }), 10)).value).toBe('paid');
  });

  it('is made when no retry followed', async () => {
    expect((await straggle(shop({ retry: { maxRetries: 0 } }), 10)).value).toBe('paid');
  });
});

describe('the error that ends a retried call', () => {
  const opensAtOnce = { retry: {}, circuitBreaker: { minimumNumberOfCalls: 1 }, timeLimit: { duration: 100 } };

  it('is a refusal with the timeout as its cause, and may have happened', async () => {
    const { call, clock } = harness(opensAtOnce);
    const seen = call(never);
    await clock.advance(5000);
    expect([seen.value.name, seen.value.cause?.name]).toEqual(['CircuitOpenError', 'TimeLimitExceededError']);
    expect(classify(seen.value)).toMatchObject({ transient: true, mayHaveHappened: true });
    expect(classify(new Error('wrapped', { cause: seen.value })).mayHaveHappened).toBe(true);
  });

  it('had no effect when no attempt had', async () => {
    const { call, clock } = harness(opensAtOnce);
    const failure = notSent();
    const seen = call(throwing(failure));
    await clock.advance(5000);
    expect([seen.value.cause, classify(seen.value).mayHaveHappened]).toEqual([failure, false]);
  });

  it('has no cause when every attempt was refused', async () => {
    const { value } = await retrying({ includes: [CircuitOpenError] }, () =>
      Promise.reject(new CircuitOpenError('sms', 5)),
    );
    expect(['cause' in value, classify(value).mayHaveHappened]).toEqual([false, false]);
  });

  it("is a nested call's refusal, with the last real failure as its cause", async () => {
    const errors = [lostReply(), notSent(), new CircuitOpenError('sms', 5), new CircuitOpenError('sms', 5)];
    const retry = { includes: ['transient', CircuitOpenError] };
    const { value } = await retrying(retry, ({ attempt }) => Promise.reject(errors[attempt - 1]));
    expect([value === errors[3], value.cause === errors[1]]).toEqual([true, true]);
  });

  it('keeps a cause of its own', async () => {
    const refusal = Object.assign(new CircuitOpenError('sms', 5), { cause: 'its own' });
    const { value } = await retrying({}, ({ attempt }) => Promise.reject(attempt > 1 ? refusal : lostReply()));
    expect(value.cause).toBe('its own');
  });

  it('may have happened when an earlier attempt may have, and is otherwise unchanged', async () => {
    const { value } = await retrying({}, ({ attempt }) => Promise.reject(attempt > 1 ? notSent() : lostReply()));
    expect([value.code, value.cause, classify(value).mayHaveHappened]).toEqual(['ECONNREFUSED', undefined, true]);
  });

  it('may have happened when it is frozen', async () => {
    const frozen = Object.freeze(new CircuitOpenError('sms', 5));
    const { value } = await retrying({}, ({ attempt }) => Promise.reject(attempt > 1 ? frozen : lostReply()));
    await settle();
    expect([value === frozen, classify(value).mayHaveHappened]).toEqual([true, true]);
  });
});
