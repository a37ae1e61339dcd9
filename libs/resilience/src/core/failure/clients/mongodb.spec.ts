import { describe, expect, it } from '@jest/globals';
import { errorWith } from '../../../../../../test/support/harness.js';
import { failureOf } from '../classify.js';
import { recognize } from '../shapes.js';

const labelled = (...errorLabels) => ({ name: 'MongoServerError', errorLabels });

describe("MongoDB's error", () => {
  it.each([
    ['MongoServerSelectionError', 'connect', true],
    ['MongooseServerSelectionError', 'connect', true],
    ['MongoNetworkError', 'connection-lost', true],
    ['MongoPoolClearedError', 'connection-lost', true],
    ['MongoNetworkTimeoutError', 'socket-timeout', true],
    ['MongoOperationTimeoutError', 'timeout', true],
    ['MongoWaitQueueTimeoutError', 'database', true],
    ['BSONError', 'caller-mistake', true],
  ])('the name %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(errorWith({ name: key }))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    [6, 'database', true],
    [91, 'database', true],
    [10107, 'database', true],
    [50, 'database', true],
    [112, 'database', true],
    [2, 'caller-mistake', true],
    [121, 'caller-mistake', true],
    [11000, 'caller-mistake', true],
  ])('the code %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize({ name: 'MongoServerError', code: key })).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['TransientTransactionError', 'database', false],
    ['UnknownTransactionCommitResult', 'database', true],
    ['RetryableWriteError', 'database', true],
    ['SystemOverloadedError', 'database', true],
  ])('the label %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(labelled(key))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    [
      'a commit with both labels',
      'database',
      true,
      labelled('TransientTransactionError', 'UnknownTransactionCommitResult'),
    ],
    [
      'no server, after a refusal',
      'connect',
      true,
      { name: 'MongoServerSelectionError', cause: { code: 'ECONNREFUSED' } },
    ],
    ["Mongoose's malformed id", 'caller-mistake', true, { name: 'CastError', stringValue: 'x' }],
    ["Mongoose's failed validation", 'caller-mistake', true, { name: 'ValidationError', _message: 'failed' }],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toEqual({ kind, mayHaveHappened });
  });

  it.each([labelled(), { name: 'Error', code: 11000 }, { name: 'CastError' }, { name: 'ValidationError' }])(
    '%j tells nothing',
    (error) => {
      expect(recognize(error)).toBeUndefined();
    },
  );
});
