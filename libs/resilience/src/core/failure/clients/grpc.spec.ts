import { describe, expect, it } from '@jest/globals';
import { classify, failureOf } from '../classify.js';
import { isRefusedCredential, recognize } from '../shapes.js';

const status = (code, details = 'failed', trailers = {}) => ({ code, details, metadata: { getMap: () => trailers } });

describe("a gRPC client's error", () => {
  it.each([
    [10, 'server', true],
    [13, 'server', true],
    [14, 'server', true],
    [8, 'throttled', true],
    [4, 'timeout', true],
    [3, 'permanent', true],
    [5, 'permanent', true],
    [6, 'permanent', true],
    [7, 'permanent', true],
    [9, 'permanent', true],
    [11, 'permanent', true],
    [16, 'permanent', true],
    [1, 'other', true],
    [2, 'other', true],
    [12, 'other', true],
    [15, 'other', true],
  ])('the status %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(status(key))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['no connection', 'connect', true, status(14, 'No connection established. Last error: refused')],
    ['an unknown host', 'connect', true, status(14, 'Name resolution failed for target')],
    ['those words under another status', 'server', true, status(13, 'No connection established')],
    ['a message that is too large', 'caller-mistake', true, status(8, 'Received message larger than max')],
    ['those words under another status too', 'server', true, status(13, 'Received message larger than max')],
    ['a refusal that says so', 'throttled', false, status(8, 'full', { 'may-have-happened': 'false' })],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toMatchObject({ kind, mayHaveHappened });
  });

  it.each([{ code: 14, details: 'no metadata' }, status('14'), status(14, null as any)])(
    '%j tells nothing',
    (error) => {
      expect(recognize(error)).toBeUndefined();
    },
  );

  it.each([
    ['250', 250],
    ['-1', undefined],
    ['5s', undefined],
    [5, undefined],
  ])('reads the pushback %p as a wait of %p', (pushback, waitMs) => {
    expect(classify(status(14, 'open', { 'grpc-retry-pushback-ms': pushback })).retryAfterMs).toBe(waitMs);
  });

  it.each([
    [7, true],
    [16, true],
    [5, false],
  ])('the status %p is a refused credential: %s', (code, expected) => {
    expect(isRefusedCredential(status(code))).toBe(expected);
  });
});
