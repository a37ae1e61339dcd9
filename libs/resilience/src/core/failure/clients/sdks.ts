// Clients whose errors mean more than the status or the socket's code that they carry.
import { membersOf, propertyOf } from '../causes.js';
import { type Failure, maybeDone, noEffect } from '../failure.js';
import { by, fits, isPresent, only } from '../rules.js';
import { recognizeNetworkError, responseHeader, statusOf } from './http.js';

// Most of these come with the status 400.
const AWS_THROTTLING = [
  'BandwidthLimitExceeded',
  'EC2ThrottledException',
  'LimitExceededException',
  'PriorRequestNotComplete',
  'ProvisionedThroughputExceededException',
  'RequestLimitExceeded',
  'RequestThrottled',
  'RequestThrottledException',
  'SlowDown',
  'ThrottledException',
  'Throttling',
  'ThrottlingException',
  'TooManyRequestsException',
];

/** The AWS SDK v3. */
export const recognizeAwsError = only(
  { $metadata: isPresent },
  [noEffect('throttled'), { name: AWS_THROTTLING }],
  [noEffect('database'), { name: 'TransactionConflictException' }],
  [maybeDone('database'), { name: 'TransactionInProgressException' }],
  [maybeDone('timeout'), { name: ['RequestTimeout', 'RequestTimeoutException'] }],
  [noEffect('database'), { CancellationReasons: willAllPass }],
  [noEffect('throttled'), { $retryable: { throttling: true } }],
  [maybeDone('server'), [{ $retryable: isPresent }, { $metadata: { clockSkewCorrected: true } }]],
);

/** Why DynamoDB may cancel a transaction that can succeed later. "None" marks an item that was not at fault. */
const willPass = fits({ Code: ['None', 'TransactionConflict', 'ThrottlingError', 'ProvisionedThroughputExceeded'] });

function willAllPass(list: unknown): boolean {
  const reasons = membersOf({ errors: list });
  return reasons.length > 0 && reasons.every(willPass);
}

/** The SDK retries by itself, and its error speaks of the last request only. */
export const wasResentByAws = fits({ $metadata: { attempts: (count) => typeof count === 'number' && count > 1 } });

export const isRefusedAwsCredential = fits([
  { $metadata: isPresent, name: ['AccessDeniedException', 'ExpiredToken', 'ExpiredTokenException'] },
  { $metadata: isPresent, name: ['InvalidSignatureException', 'UnrecognizedClientException'] },
]);

export const recognizeStripeError = only(
  { type: /^Stripe/ },
  only({ type: 'StripeConnectionError' }, stripeConnectionFailure),
  // The client resends after a dropped connection even with its retries off, and this error does not say if it did.
  [maybeDone('throttled'), { type: 'StripeRateLimitError' }],
  by(statusOf, [maybeDone('in-progress'), 409]),
  // The reply was unreadable.
  only({ type: 'StripeAPIError' }, [maybeDone('server'), (error) => statusOf(error) === undefined]),
  [maybeDone('server'), (error) => responseHeader(error, 'stripe-should-retry') === 'true'],
);

function stripeConnectionFailure(error: unknown): Failure {
  const failure = recognizeNetworkError(propertyOf(error, 'detail')) ?? maybeDone('connection-lost');
  const wasSentOnce = propertyOf(error, 'message') === 'An error occurred with our connection to Stripe.';
  return wasSentOnce ? failure : maybeDone(failure.kind);
}
