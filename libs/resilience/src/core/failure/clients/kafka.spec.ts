import { describe, expect, it } from '@jest/globals';
import { errorWith } from '../../../../../../test/support/harness.js';
import { failureOf } from '../classify.js';
import { recognize } from '../shapes.js';

describe("KafkaJS's error", () => {
  it.each([
    ['KafkaJSConnectionError', 'connection-lost', true],
    ['KafkaJSConnectionClosedError', 'connection-lost', true],
    ['KafkaJSRequestTimeoutError', 'socket-timeout', true],
    ['KafkaJSTimeout', 'timeout', true],
    ['KafkaJSLockTimeout', 'timeout', true],
  ])('the name %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(errorWith({ name: key }))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['REBALANCE_IN_PROGRESS', 'server', true],
    ['MESSAGE_TOO_LARGE', 'caller-mistake', true],
    ['RECORD_LIST_TOO_LARGE', 'caller-mistake', true],
    ['INVALID_RECORD', 'caller-mistake', true],
    ['INVALID_TOPIC_EXCEPTION', 'caller-mistake', true],
  ])('the reply %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize({ name: 'KafkaJSProtocolError', type: key })).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['a retriable reply', 'server', true, { name: 'KafkaJSProtocolError', retriable: true }],
    [
      'giving up on a refused connection',
      'connection-lost',
      true,
      { name: 'KafkaJSNumberOfRetriesExceeded', cause: { name: 'KafkaJSConnectionError', code: 'ECONNREFUSED' } },
    ],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    { name: 'KafkaJSProtocolError', retriable: false },
    { name: 'Error', retriable: true },
  ])('%j tells nothing', (error) => {
    expect(recognize(error)).toBeUndefined();
  });
});
