import { propertyOf, unlessItThrows } from '../causes.js';
import { type Failure, CALLER_MISTAKE, failureTable, maybeDone, noEffect } from '../failure.js';

// The driver sends a write again by itself, and reports the last failure. So even "no server" leaves it in doubt.
const BY_NAME = failureTable(
  [maybeDone('connect'), ['MongoServerSelectionError', 'MongooseServerSelectionError']],
  [maybeDone('connection-lost'), ['MongoNetworkError', 'MongoPoolClearedError']],
  [maybeDone('socket-timeout'), ['MongoNetworkTimeoutError']],
  [maybeDone('timeout'), ['MongoOperationTimeoutError']],
  [maybeDone('database'), ['MongoWaitQueueTimeoutError']],
);

const BY_SERVER_CODE = failureTable(
  // One server could not reach another.
  [maybeDone('database'), [6, 7, 89, 9001]],
  // The server is shutting down, or is not the primary any more.
  [maybeDone('database'), [91, 189, 10107, 11600, 11602, 13435, 13436]],
  // A wait for a lock, the operation or its write concern ran out of time; or a write conflict.
  [maybeDone('database'), [24, 50, 64, 262, 112]],
  // A bad value, a wrong type, a change to `_id`, a failed validator, a failed conversion, a duplicate key.
  [CALLER_MISTAKE, [2, 14, 66, 121, 241, 11000]],
);

/** The MongoDB driver, and Mongoose. */
export function recognizeMongoError(error: unknown): Failure | undefined {
  const name = propertyOf(error, 'name');
  if (isBadDocument(error, name)) return CALLER_MISTAKE;
  if (typeof name !== 'string' || !name.startsWith('Mongo')) return undefined;

  if (hasLabel(error, 'UnknownTransactionCommitResult')) return maybeDone('database');
  // The whole transaction is undone.
  if (hasLabel(error, 'TransientTransactionError')) return noEffect('database');

  const failure = BY_NAME.get(name) ?? BY_SERVER_CODE.get(propertyOf(error, 'code'));
  if (failure) return failure;
  if (hasLabel(error, 'RetryableWriteError') || hasLabel(error, 'SystemOverloadedError')) return maybeDone('database');
  return undefined;
}

function isBadDocument(error: unknown, name: unknown): boolean {
  // Mongoose's names are common ones, so a field of its own has to go with each.
  if (name === 'CastError') return propertyOf(error, 'stringValue') !== undefined;
  if (name === 'ValidationError') return propertyOf(error, '_message') !== undefined;
  return name === 'BSONError';
}

function hasLabel(error: unknown, label: string): boolean {
  return unlessItThrows(() => (error as { errorLabels: string[] }).errorLabels.includes(label)) === true;
}
