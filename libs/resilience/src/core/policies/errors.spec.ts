import { types } from 'node:util';
import { expect, it } from '@jest/globals';
import {
  CircuitOpenError,
  ConcurrencyLimitExceededError,
  PermanentError,
  RateLimitExceededError,
  TimeLimitExceededError,
} from '../index.js';

const refused = 'Concurrency limit "sms" refused the call:';

it.each([
  [new CircuitOpenError('sms', 5), 'Circuit breaker "sms" is open.'],
  [new RateLimitExceededError('sms', 5), 'Rate limit "sms" refused the call: its wait would pass maxWait.'],
  [new TimeLimitExceededError('sms', 1500), 'Time limit "sms" expired after 1.5s.'],
  [new ConcurrencyLimitExceededError('sms'), `${refused} every slot is taken and its queue is full.`],
  [new ConcurrencyLimitExceededError('sms', 'max-wait'), `${refused} no slot came free within maxWait.`],
  [
    new ConcurrencyLimitExceededError('sms', 'abandoned'),
    `${refused} its slots are held by abandoned calls whose work has not ended.`,
  ],
  [
    new ConcurrencyLimitExceededError('sms', 're-entry'),
    `${refused} re-entry would deadlock, since every holder would be waiting on a nested call that needs the same limit.`,
  ],
])('%s has a name and names its policy', (error, message) => {
  expect([error.name, error.policy, error.message]).toEqual([error.constructor.name, 'sms', message]);
});

it("a policy's error has no stack, and leaves other errors theirs", () => {
  expect(new CircuitOpenError('sms', 5).stack).not.toMatch(/\n\s+at /);
  expect(new Error('other').stack).toMatch(/\n\s+at /);
});

it('a PermanentError takes the name of its subclass, and a cause', () => {
  class BadNumber extends PermanentError {}
  const error = new BadNumber('no such phone', { cause: 1 });
  expect([error.name, error.message, error.cause]).toEqual(['BadNumber', 'no such phone', 1]);
});

it("a policy's error is an Error to instanceof, to String and to assertions", async () => {
  const error = new CircuitOpenError('sms', 5);
  expect(error).toBeInstanceOf(Error);
  expect([String(error), error.stack]).toEqual(Array(2).fill('CircuitOpenError: Circuit breaker "sms" is open.'));
  await expect(Promise.reject(error)).rejects.toThrow('is open');
});

it("a policy's error is a native error, which loggers and error trackers ask", () => {
  expect(types.isNativeError(new TimeLimitExceededError('sms', 5))).toBe(true);
});
