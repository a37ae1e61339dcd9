import { describe, expect, it } from '@jest/globals';
import { classify, failureOf } from '../classify.js';
import { isRefusedCredential, recognize } from '../shapes.js';

const fromAws = (fields, metadata?) => ({ ...fields, $metadata: { httpStatusCode: 400, attempts: 1, ...metadata } });
const cancelled = (...codes) => fromAws({ CancellationReasons: codes.map((Code) => ({ Code })) });

describe("the AWS SDK's error", () => {
  it.each([
    ['BandwidthLimitExceeded', 'throttled', false],
    ['EC2ThrottledException', 'throttled', false],
    ['LimitExceededException', 'throttled', false],
    ['PriorRequestNotComplete', 'throttled', false],
    ['ProvisionedThroughputExceededException', 'throttled', false],
    ['RequestLimitExceeded', 'throttled', false],
    ['RequestThrottled', 'throttled', false],
    ['RequestThrottledException', 'throttled', false],
    ['SlowDown', 'throttled', false],
    ['ThrottledException', 'throttled', false],
    ['Throttling', 'throttled', false],
    ['ThrottlingException', 'throttled', false],
    ['TooManyRequestsException', 'throttled', false],
    ['TransactionConflictException', 'database', false],
    ['TransactionInProgressException', 'database', true],
    ['RequestTimeout', 'timeout', true],
    ['RequestTimeoutException', 'timeout', true],
    ['ValidationException', 'permanent', true],
  ])('the name %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(fromAws({ name: key }))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['a 500', 'server', true, fromAws({}, { httpStatusCode: 500 })],
    ['throttling of a second request', 'throttled', true, fromAws({ name: 'Throttling' }, { attempts: 2 })],
    ['what the model marks as throttling', 'throttled', false, fromAws({ $retryable: { throttling: true } })],
    ['what the model marks as retryable', 'server', true, fromAws({ $retryable: {} })],
    ['a skewed clock', 'server', true, fromAws({}, { clockSkewCorrected: true })],
    [
      'a transaction that met traffic',
      'database',
      false,
      cancelled('None', 'TransactionConflict', 'ThrottlingError', 'ProvisionedThroughputExceeded'),
    ],
    [
      'a transaction whose condition failed',
      'permanent',
      true,
      cancelled('TransactionConflict', 'ConditionalCheckFailed'),
    ],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toMatchObject({ kind, mayHaveHappened });
  });

  it.each([{ name: 'Throttling' }])('%j tells nothing', (error) => {
    expect(recognize(error)).toBeUndefined();
  });

  it('gives the wait that its response asked for', () => {
    expect(classify(fromAws({ $response: { headers: { 'retry-after': '2' } } })).retryAfterMs).toBe(2000);
  });

  it.each([
    'AccessDeniedException',
    'ExpiredToken',
    'ExpiredTokenException',
    'InvalidSignatureException',
    'UnrecognizedClientException',
  ])('%s is a refused credential', (name) => {
    expect(isRefusedCredential(fromAws({ name }))).toBe(true);
    expect(isRefusedCredential({ name })).toBe(false);
    expect(isRefusedCredential(fromAws({ name: 'ValidationException' }))).toBe(false);
  });
});

const connectionError = (code, more = '') => ({
  type: 'StripeConnectionError',
  message: `An error occurred with our connection to Stripe.${more}`,
  detail: { code },
});

describe("Stripe's error", () => {
  it.each([
    ['a refused connection', 'connect', false, connectionError('ECONNREFUSED')],
    [
      'a refusal of the second request',
      'connect',
      true,
      connectionError('ECONNREFUSED', ' Request was retried 1 times.'),
    ],
    ['any other failed connection', 'connection-lost', true, connectionError('EPROTO')],
    ['a rate limit', 'throttled', true, { type: 'StripeRateLimitError', statusCode: 429 }],
    ['an unreadable reply', 'server', true, { type: 'StripeAPIError' }],
    ['a conflict', 'in-progress', true, { type: 'StripeAPIError', statusCode: 409 }],
    [
      'what Stripe asks to have retried',
      'server',
      true,
      { type: 'StripeInvalidRequestError', statusCode: 400, headers: { 'stripe-should-retry': 'true' } },
    ],
    ['a declined card', 'permanent', true, { type: 'StripeCardError', statusCode: 402 }],
    ['another 4xx', 'permanent', true, { type: 'StripeAPIError', statusCode: 422 }],
    ["somebody else's conflict", 'permanent', true, { type: 'Other', statusCode: 409 }],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toEqual({ kind, mayHaveHappened });
  });

  it.each([{ type: 'StripeSignatureVerificationError' }])('%j tells nothing', (error) => {
    expect(recognize(error)).toBeUndefined();
  });
});
