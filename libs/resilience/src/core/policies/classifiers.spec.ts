import { expect, it } from '@jest/globals';
import {
  captureWarnings,
  errorWith,
  harness,
  isRetried,
  retrying,
  throwing,
} from '../../../../../test/support/harness.js';
import { CircuitBreakerPolicy, createPipeline, RetryPolicy } from '../index.js';

const says = (answer) => [(error) => (error?.code === 'BANK' ? answer : undefined)];
const bankError = (fields = {}) => errorWith({ code: 'BANK', ...fields });

it.each([
  [{ permanent: true }, {}, bankError(), false],
  [{ permanent: true }, {}, new Error('wrapped', { cause: bankError() }), false],
  [{ permanent: true }, {}, errorWith({ errors: [bankError(), bankError()] }), false],
  [{ permanent: true }, {}, errorWith({ status: 503, cause: bankError() }), true],
  [{ permanent: false }, {}, bankError({ status: 404 }), true],
  [{ permanent: false }, { includes: ['transient'] }, bankError({ status: 503 }), true],
  [{ transient: true }, { includes: ['transient'] }, bankError({ status: 409 }), true],
  [{ transient: true }, { excludes: ['transient'] }, bankError(), false],
  [{ transient: true }, {}, bankError({ name: 'X', cause: { name: 'CircuitOpenError' } }), false],
  [{ transient: false }, { includes: ['transient'] }, bankError({ status: 503 }), false],
  [{ transient: false }, {}, bankError({ status: 404 }), false],
  [{ mayHaveHappened: false }, { idempotent: false }, bankError({ status: 503 }), true],
  [{ mayHaveHappened: true }, { idempotent: false }, bankError({ status: 429 }), false],
  [{ transient: true }, { idempotent: false }, bankError({ status: 429 }), true],
  [null, { idempotent: false }, bankError({ status: 429 }), true],
])('when a classifier says %j, a retry with %j heeds it (%#)', async (answer, retry, error, retried) => {
  expect(await isRetried({ ...retry, classifiers: says(answer) }, error)).toBe(retried);
});

it("a retry waits for a classifier's retryAfterMs", async () => {
  const { times } = await retrying({ maxRetries: 1, classifiers: says({ retryAfterMs: 7000 }) }, throwing(bankError()));
  expect(times).toEqual([0, 7000]);
});

it("a shared breaker heeds its own classifiers first, and then its pipeline's", async () => {
  const classifiers = [({ fine }) => (fine === false ? { permanent: false } : undefined)];
  const circuitBreaker = new CircuitBreakerPolicy({ classifiers });
  const { hold } = harness({ circuitBreaker, classifiers: says({ permanent: true }) });
  await hold().fail(bankError());
  await hold().fail(bankError());
  await hold().fail(bankError({ fine: false }));
  expect(circuitBreaker.counts).toMatchObject({ success: 2, failure: 1 });
});

it('a classifier that throws is one warning, and the next is asked', async () => {
  const warnings = captureWarnings();
  const classifiers = [(error) => error.no.such.field, ...says({ permanent: true })];
  expect([await isRetried({ classifiers }, bankError()), warnings.length]).toEqual([false, 1]);
});

it.each([() => ({}), ['transient'], [() => ({}), null]])(
  'classifiers that are no list of functions are refused',
  (c) => {
    const classifiers: any = c;
    expect(() => new RetryPolicy({ classifiers })).toThrow('classifiers must be a list of functions');
    expect(() => createPipeline({ classifiers })).toThrow('classifiers must be a list of functions');
  },
);
