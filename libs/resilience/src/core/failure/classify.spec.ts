import { describe, expect, it, jest } from '@jest/globals';
import { errorWith } from '../../../../../test/support/harness.js';
import { CircuitOpenError, classify, PermanentError } from '../index.js';

const verdicts = {
  'transient, with no effect': { transient: true, permanent: false, mayHaveHappened: false },
  transient: { transient: true, permanent: false, mayHaveHappened: true },
  permanent: { transient: false, permanent: true, mayHaveHappened: true },
  'neither, with no effect': { transient: false, permanent: false, mayHaveHappened: false },
  neither: { transient: false, permanent: false, mayHaveHappened: true },
};
const coded = (code, more?) => errorWith({ code, ...more });
const [refused, reset, permanent] = [coded('ECONNREFUSED'), coded('ECONNRESET'), new PermanentError()];

describe.each([
  [
    'transient, with no effect',
    'code',
    `ECONNREFUSED EAI_AGAIN UND_ERR_CONNECT_TIMEOUT 08001 08004 40001 40P01 53300 57P03
    ER_LOCK_DEADLOCK ER_LOCK_WAIT_TIMEOUT ER_CON_COUNT_ERROR P1001 P2024 P2034 P2037`,
  ],
  ['transient, with no effect', 'name', 'CircuitOpenError ConcurrencyLimitExceededError RateLimitExceededError'],
  ['transient, with no effect', 'errorCode', 'P1001'],
  ['transient, with no effect', 'originalCode', '40001'],
  ['transient, with no effect', 'kind', 'DatabaseNotReachable'],
  [
    'transient',
    'code',
    `ECONNRESET EPIPE EHOSTUNREACH ENETUNREACH ETIMEDOUT ECONNABORTED UND_ERR_SOCKET UND_ERR_HEADERS_TIMEOUT
    UND_ERR_BODY_TIMEOUT PROTOCOL_CONNECTION_LOST PROTOCOL_SEQUENCE_TIMEOUT P1002 P1008 P1017 08000 08006 08P01 57P01 57P05`,
  ],
  ['transient', 'name', 'TimeLimitExceededError TimeoutError KnexTimeoutError MaxRetriesPerRequestError'],
  ['transient', 'kind', 'ConnectionClosed SocketTimeout'],
  ['neither, with no effect', 'code', 'ENOTFOUND ERR_INVALID_URL'],
  ['neither', 'code', '23505 108006 080060 57014 ERR_CANCELED constructor'],
  ['neither', 'name', 'AbortError'],
])('%s, by %s', (verdict, key, words) => {
  it.each(words.split(/\s+/))('%s', (word) => {
    expect(classify(errorWith({ [key]: word }))).toStrictEqual(verdicts[verdict]);
  });
});

it.each([
  ['Connection terminated due to connection timeout', 'transient, with no effect'],
  ['timeout exceeded when trying to connect', 'transient, with no effect'],
  ['timeout expired', 'transient, with no effect'],
  ['Client has encountered a connection error and is not queryable', 'transient, with no effect'],
  ["Stream isn't writeable and enableOfflineQueue options is false", 'transient, with no effect'],
  ['Connection terminated unexpectedly', 'transient'],
  ['Connection is closed.', 'transient'],
  ['stream has been aborted', 'transient'],
  ['Query read timeout', 'transient'],
  ['Command timed out', 'transient'],
  ['', 'neither'],
])('the message "%s" is %s', (message, verdict) => {
  expect(classify(new Error(message))).toEqual(verdicts[verdict]);
});

it.each([
  [399, 'neither'],
  [400, 'permanent'],
  [408, 'transient'],
  [429, 'transient, with no effect'],
  [499, 'permanent'],
  [500, 'transient'],
  [501, 'neither'],
  [599, 'transient'],
  [600, 'neither'],
  ['503', 'neither'],
])('status %p is %s', (status, verdict) => {
  for (const shape of [
    { status },
    { statusCode: status },
    { response: { status } },
    { response: { statusCode: status } },
  ]) {
    expect(classify(shape)).toEqual(verdicts[verdict]);
  }
});

const all = (...errors) => new AggregateError(errors);
const connecting = coded('ETIMEDOUT', { syscall: 'connect' });

it.each([
  ['undefined', undefined, 'neither'],
  ['a PermanentError around a reset', new PermanentError('no', { cause: reset }), 'permanent'],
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
