import { readFileSync } from 'node:fs';
import { runInNewContext } from 'node:vm';
import { describe, expect, it } from '@jest/globals';
import { errorWith, isRetried } from '../../../../../../test/support/harness.js';
import {
  CircuitOpenError,
  ConcurrencyLimitExceededError,
  PermanentError,
  RateLimitExceededError,
  TimeLimitExceededError,
} from '../../index.js';

const spring = JSON.parse(readFileSync(new URL('fixtures/retry-filter-table.json', import.meta.url), 'utf8'));

class Base extends Error {}
class Child extends Base {}
class Other extends Error {}
class Wrapper extends Error {}
const classes = { Base, Child, Other, Wrapper };
const wrap = (cause) => new Wrapper('wrapped', { cause });
const coded = (code) => errorWith({ code });

describe('includes and excludes', () => {
  it.each<any>(spring)(
    'decide as Spring does: $includes, $excludes, $thrown',
    async ({ includes, excludes, thrown, retried }) => {
      const error = thrown.reduceRight((cause, name) => new classes[name]('failed', { cause }), undefined);
      const asClasses = (names) => names.map((name) => classes[name]);
      expect(await isRetried({ includes, excludes }, error)).toBe(retried);
      expect(
        await isRetried({ retryableExceptions: asClasses(includes), ignoreExceptions: asClasses(excludes) }, error),
      ).toBe(retried);
    },
  );

  it.each([
    ['Named', errorWith({ name: 'Named' }), true],
    ['EAGAIN', coded('EAGAIN'), true],
    [' EAGAIN ', coded('EAGAIN'), true],
    [1213, coded(1213), true],
    ['1213', coded(1214), false],
    ['undefined', new Error(), false],
    ['Base', new AggregateError([new Other(), wrap(new Child())]), true],
    ['transient', wrap(coded('ECONNRESET')), true],
    ['transient', new Other(), false],
    ['transient', errorWith({ name: 'transient' }), false],
    ['Other', coded('ECONNRESET'), false],
    [Error, runInNewContext('new TypeError()'), true],
    [Error, { cause: new Other() }, true],
    ['Error', 'a string', false],
  ])('%p on %p gives %p', async (matcher, error, retried) => {
    expect(await isRetried({ includes: [matcher] }, error)).toBe(retried);
  });

  it('take comma-separated text', async () => {
    expect(await isRetried({ includes: 'Other, Base' }, new Child())).toBe(true);
  });
});

describe.each([
  new PermanentError(),
  new CircuitOpenError('sms', 1),
  new ConcurrencyLimitExceededError('sms'),
  new RateLimitExceededError('sms', 1),
])('%p', (error) => {
  it.each([[[]], [['transient']], [[Error]], [['Error']], [[Other]]])(
    'is not retried under includes %p',
    async (includes) => {
      expect([await isRetried({ includes }, error), await isRetried({ includes }, wrap(error))]).toEqual([
        false,
        false,
      ]);
    },
  );

  it('is retried where includes names it or its wrapper', async () => {
    expect(await isRetried({ includes: [Other, error.constructor] }, error)).toBe(true);
    expect(await isRetried({ includes: [error.name] }, wrap(error))).toBe(true);
    expect(await isRetried({ includes: [Wrapper] }, wrap(error))).toBe(true);
  });
});

it('a permanent error is not retried for the sake of what it wraps', async () => {
  expect(await isRetried({ includes: [Base] }, new PermanentError('no', { cause: new Base() }))).toBe(false);
});

it('an aggregate of permanent errors is retried where includes names any of them', async () => {
  class BadNumber extends PermanentError {}
  const error = new AggregateError([new PermanentError(), new BadNumber()]);
  expect([await isRetried({}, error), await isRetried({ includes: [BadNumber] }, error)]).toEqual([false, true]);
});

it('when narrows what is retried, and never widens it', async () => {
  const when = (error) => error.message === 'again';
  const errors = [new Error('again'), new Error('stop'), new PermanentError('again')];
  expect(await Promise.all(errors.map((error) => isRetried({ when }, error)))).toEqual([true, false, false]);
});

it.each([
  [coded('ECONNREFUSED'), true],
  [errorWith({ status: 429 }), true],
  [coded('ECONNRESET'), false],
  [errorWith({ status: 503 }), false],
  [new TimeLimitExceededError('sms', 1), false],
  [new Other(), false],
])('a call that is not idempotent is retried only if it had no effect (%#)', async (error, retried) => {
  expect(await isRetried({ idempotent: false, includes: [error.constructor, Other] }, error)).toBe(retried);
  expect(await isRetried({}, error)).toBe(true);
});

describe('a Java name', () => {
  const errors = {
    refused: coded('ECONNREFUSED'),
    reset: coded('ECONNRESET'),
    silent: coded('ETIMEDOUT'),
    expired: new TimeLimitExceededError('sms', 1),
    deadlock: coded('40P01'),
    500: errorWith({ status: 500 }),
    429: errorWith({ status: 429 }),
    unknown: new Other(),
  };

  it.each([
    ['java.net.ConnectException', 'refused'],
    ['java.net.SocketTimeoutException', 'silent'],
    ['java.io.IOException', 'refused reset silent'],
    ['java.util.concurrent.TimeoutException', 'silent expired'],
    ['org.springframework.dao.TransientDataAccessException', 'deadlock'],
    ['org.springframework.web.client.HttpServerErrorException', '500'],
  ])('%s, with or without its package, matches: %s', async (full, expected) => {
    for (const name of [full, full.split('.').at(-1)]) {
      const matched: string[] = [];
      for (const [key, error] of Object.entries(errors)) {
        if (await isRetried({ includes: [name] }, wrap(error))) matched.push(key);
      }
      expect(matched.join(' ')).toBe(expected);
    }
  });
});
