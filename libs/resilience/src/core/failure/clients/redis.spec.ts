import { describe, expect, it } from '@jest/globals';
import { errorWith } from '../../../../../../test/support/harness.js';
import { failureOf } from '../classify.js';
import { recognize } from '../shapes.js';

const ofClass = (name) => Object.assign(new Error('failed'), { constructor: { name } });

describe("a Redis client's error", () => {
  it.each([
    ['READONLY', 'database', false],
    ['LOADING', 'database', false],
    ['TRYAGAIN', 'database', false],
    ['CLUSTERDOWN', 'database', false],
    ['MASTERDOWN', 'database', false],
    ['NOREPLICAS', 'database', false],
    ['BUSY', 'database', false],
  ])('the reply %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(new Error(`${key} and its reason`))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ["Stream isn't writeable and enableOfflineQueue options is false", 'connection-lost', false],
    ['Connection is closed.', 'connection-lost', true],
    ['Command timed out', 'socket-timeout', true],
  ])('the message %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(new Error(key))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['MaxRetriesPerRequestError', 'connection-lost', true],
    ['ClusterAllFailedError', 'connection-lost', true],
  ])('the name %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(errorWith({ name: key }))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['ConnectionTimeoutError', 'connect', false],
    ['RootNodesUnavailableError', 'connect', false],
    ['ClientOfflineError', 'connection-lost', false],
    ['ClientClosedError', 'connection-lost', false],
    ['WatchError', 'database', false],
    ['SocketClosedUnexpectedlyError', 'connection-lost', true],
    ['ReconnectStrategyError', 'connection-lost', true],
    ['SocketTimeoutError', 'socket-timeout', true],
    ['TimeoutError', 'timeout', true],
  ])('the class %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(ofClass(key))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    [
      'a transaction that a replica discarded',
      'database',
      false,
      { message: 'EXECABORT', previousErrors: [new Error('READONLY No')] },
    ],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    { message: 'BUSYGROUP Name exists' },
    { message: 'ERR LOADING a script' },
    { message: ['BUSY '] },
    { name: 'WatchError', constructor: { name: 'WatchError' } },
  ])('%j tells nothing', (error) => {
    expect(recognize(error)).toBeUndefined();
  });
});
