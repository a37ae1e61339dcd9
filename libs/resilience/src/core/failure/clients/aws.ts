import { membersOf, propertyOf } from '../causes.js';
import { type Failure, failureTable, maybeDone, noEffect } from '../failure.js';

// Most of these come with the status 400.
const BY_NAME = failureTable(
  [
    noEffect('throttled'),
    [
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
    ],
  ],
  [noEffect('database'), ['TransactionConflictException']],
  [maybeDone('database'), ['TransactionInProgressException']],
  [maybeDone('timeout'), ['RequestTimeout', 'RequestTimeoutException']],
);

/** Why DynamoDB may cancel a transaction that can succeed later. "None" marks an item that was not at fault. */
const PASSING_REASONS = new Set<unknown>([
  'None',
  'TransactionConflict',
  'ThrottlingError',
  'ProvisionedThroughputExceeded',
]);

const REFUSED_CREDENTIAL = new Set<unknown>([
  'AccessDeniedException',
  'ExpiredToken',
  'ExpiredTokenException',
  'InvalidSignatureException',
  'UnrecognizedClientException',
]);

/** The AWS SDK v3, where an error means more than its status or its socket's code. */
export function recognizeAwsError(error: unknown): Failure | undefined {
  const metadata = propertyOf(error, '$metadata');
  if (metadata === undefined) return undefined;

  const failure = BY_NAME.get(propertyOf(error, 'name'));
  if (failure) return failure;
  if (wasCancelledForNow(error)) return noEffect('database');

  const retryable = propertyOf(error, '$retryable');
  if (propertyOf(retryable, 'throttling') === true) return noEffect('throttled');
  const sdkWouldRetry = retryable !== undefined || propertyOf(metadata, 'clockSkewCorrected') === true;
  return sdkWouldRetry ? maybeDone('server') : undefined;
}

function wasCancelledForNow(error: unknown): boolean {
  const reasons = membersOf({ errors: propertyOf(error, 'CancellationReasons') });
  return reasons.length > 0 && reasons.every((reason) => PASSING_REASONS.has(propertyOf(reason, 'Code')));
}

/** The SDK retries by itself, and its error speaks of the last request only. */
export function wasResentByAws(error: unknown): boolean {
  const attempts = propertyOf(error, '$metadata', 'attempts');
  return typeof attempts === 'number' && attempts > 1;
}

export function isRefusedAwsCredential(error: unknown): boolean {
  return propertyOf(error, '$metadata') !== undefined && REFUSED_CREDENTIAL.has(propertyOf(error, 'name'));
}
