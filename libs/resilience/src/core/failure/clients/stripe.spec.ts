import { describe, expect, it } from '@jest/globals';
import { failureOf } from '../classify.js';
import { recognize } from '../shapes.js';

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
