import { describe, expect, it, jest } from '@jest/globals';
import { errorWith } from '../../../../../test/support/harness.js';
import { CircuitOpenError, classify, PermanentError } from '../index.js';
import { failureOf } from './classify.js';
import { isUncertain } from './failure.js';

const verdicts = {
  'transient, with no effect': { transient: true, permanent: false, uncertain: false, mayHaveHappened: false },
  transient: { transient: true, permanent: false, uncertain: true, mayHaveHappened: true },
  permanent: { transient: false, permanent: true, uncertain: false, mayHaveHappened: true },
  'permanent, but uncertain': { transient: false, permanent: true, uncertain: true, mayHaveHappened: true },
  neither: { transient: false, permanent: false, uncertain: true, mayHaveHappened: true },
};
const coded = (code, more?) => errorWith({ code, ...more });
const [refused, reset, permanent] = [coded('ECONNREFUSED'), coded('ECONNRESET'), new PermanentError()];

const all = (...errors) => new AggregateError(errors);
const connecting = coded('ETIMEDOUT', { syscall: 'connect' });

it.each([
  ['undefined', undefined, 'neither'],
  ['a PermanentError around a reset', new PermanentError('no', { cause: reset }), 'permanent, but uncertain'],
  ['a PermanentError around a 402', new PermanentError('no', { cause: errorWith({ status: 402 }) }), 'permanent'],
  ['a 429 around a reset', errorWith({ status: 429, cause: reset }), 'transient'],
  ['a 503 around a PermanentError', errorWith({ status: 503, cause: permanent }), 'transient'],
  ['a wrapper around a wrapper around a refusal', { cause: { cause: refused } }, 'transient, with no effect'],
  ["TypeORM's wrapper", { driverError: reset }, 'transient'],
  ["Prisma's wrapper", { meta: { driverAdapterError: reset } }, 'transient'],
  ['a timeout of the connect', connecting, 'transient, with no effect'],
  ["axios's copy of one", coded('ETIMEDOUT', { cause: connecting }), 'transient, with no effect'],
  ['a reset around one', coded('ECONNRESET', { cause: connecting }), 'transient'],
  [
    "axios's cancellation by a timeout",
    coded('ERR_CANCELED', { config: { signal: { reason: { name: 'TimeoutError' } } } }),
    'transient',
  ],
  [
    'a refusal on each address',
    Object.assign(all(connecting, refused), { code: 'ETIMEDOUT' }),
    'transient, with no effect',
  ],
  [
    'no route to each address',
    coded('EHOSTUNREACH', { errors: [coded('EHOSTUNREACH', { syscall: 'connect' })] }),
    'transient, with no effect',
  ],
  ['a reset after one refusal 1,000 times', all(...Array(1000).fill(refused), reset), 'transient'],
  ['a refusal and a reset', all(refused, reset), 'transient'],
  ['a refusal and an unknown error', all(refused, new Error()), 'transient'],
  ['a refusal and a wrapper around it', all(refused, { cause: refused }), 'transient, with no effect'],
  [
    'a reset after 1,000 refusals',
    all(...Array.from({ length: 1000 }, () => coded('ECONNREFUSED')), reset),
    'transient',
  ],
  ['a permanent error and a reset', all(permanent, reset), 'transient'],
  ['a permanent and an unknown error', all(permanent, new Error()), 'neither'],
  ['permanent errors alone', all(permanent, permanent), 'permanent'],
  ['a 400 that lists a refusal', errorWith({ status: 400, errors: [refused] }), 'permanent'],
  ['a 503 that lists a refusal', errorWith({ status: 503, errors: [refused] }), 'transient'],
  ['a 408 that lists a refusal', errorWith({ status: 408, errors: [refused] }), 'transient'],
  ['a refusal that lists what tells nothing', coded('ECONNREFUSED', { errors: ['?'] }), 'transient, with no effect'],
  ['errors that are no list', errorWith({ errors: { length: 1, 0: reset } }), 'neither'],
])('%s (%#)', (_what, error, verdict) => {
  expect(classify(error)).toEqual(verdicts[verdict]);
});

it.each([
  [{ permanent: true }, reset, true],
  [{ permanent: true }, new Error('declined'), false],
  [{ mayHaveHappened: false }, reset, false],
  [{ uncertain: false }, errorWith({ status: 500 }), false],
  [{ uncertain: true }, refused, true],
])('a classifier that says %j decides with us whether an error is uncertain (%#)', (answer, error, uncertain) => {
  expect(isUncertain(failureOf(error, [() => answer]))).toBe(uncertain);
});

describe('retryAfterMs', () => {
  it.each([
    ['120', 120_000],
    [' 0 ', 0],
    ['1.25', 1250],
    ['0.0001', 1],
    [3, 3000],
    ['Sun, 06 Nov 1994 08:49:37 GMT', 7000],
    ['Sunday, 06-Nov-94 08:49:37 GMT', 7000],
    ['Sun Nov  6 08:49:37 1994', 7000],
    ['Sat, 05 Nov 1994 08:49:37 GMT', 0],
    ['Mon, 07 Nov 1994 08:49:30 GMT', 86_400_000],
    ['x Sun 2000', undefined],
    ['-1', undefined],
    ['5s', undefined],
    ['', undefined],
    ['Sunday', undefined],
    ['after 2000', undefined],
    [['5'], undefined],
  ])('reads the header %p as %p', (header, ms) => {
    jest.spyOn(Date, 'now').mockReturnValue(Date.UTC(1994, 10, 6, 8, 49, 30));
    expect(classify({ headers: { 'retry-after': header } }).retryAfterMs).toBe(ms);
  });

  it.each([
    [{ headers: new Headers({ 'Retry-After': '2' }) }, 2000],
    [{ response: { headers: { 'Retry-After': '2' } } }, 2000],
    [{ cause: new CircuitOpenError('sms', 40) }, 40],
    [{ retryAfterMs: 0, cause: { retryAfterMs: 9 } }, 0],
    [{ retryAfterMs: -1, cause: { retryAfterMs: '9' } }, undefined],
  ])('is found in %j', (error, ms) => {
    expect(classify(error).retryAfterMs).toBe(ms);
  });
});
