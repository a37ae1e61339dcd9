import { describe, expect, it } from '@jest/globals';
import { classify, failureOf } from '../classify.js';
import { recognize } from '../shapes.js';

describe("another service's policy error", () => {
  it.each([
    ['CIRCUIT_OPEN', 'server'],
    ['SHUTTING_DOWN', 'server'],
    ['CONCURRENCY_LIMIT_EXCEEDED', 'throttled'],
    ['RATE_LIMIT_EXCEEDED', 'throttled'],
    ['TIME_LIMIT_EXCEEDED', 'timeout'],
  ])('%s is %s, and says itself what may have happened', (code, kind) => {
    for (const mayHaveHappened of [true, false]) {
      expect(recognize({ code, mayHaveHappened })).toEqual({ kind, mayHaveHappened });
    }
  });

  it('is found, with its wait, among the errors of a GraphQL response', () => {
    const extensions = { code: 'CIRCUIT_OPEN', mayHaveHappened: true, retryAfterMs: 40 };

    expect(classify({ errors: [{ extensions }] })).toMatchObject({ transient: true, retryAfterMs: 40 });
  });

  it.each([{ code: 'RATE_LIMIT_EXCEEDED' }, { code: 'OTHER', mayHaveHappened: false }])('%j tells nothing', (error) => {
    expect(recognize(error)).toBeUndefined();
  });
});

describe("this library's own errors", () => {
  it.each([
    ['CircuitOpenError', 'refusal', false],
    ['ConcurrencyLimitExceededError', 'refusal', false],
    ['RateLimitExceededError', 'refusal', false],
    ['TimeLimitExceededError', 'timeout', true],
  ])('the name %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize({ name: key })).toEqual({ kind, mayHaveHappened });
  });
});

describe("the error of Nest's ClientProxy", () => {
  it.each([
    ['a closed connection', 'connection-lost', true, new Error('Connection closed')],
    ['a call while it reconnects', 'connect', false, 'Error: Connection lost. Trying to reconnect...'],
    ['a handler that threw', 'server', true, { status: 'error', message: 'Internal server error' }],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toEqual({ kind, mayHaveHappened });
  });

  it.each([{ status: 'error', message: 'No such account' }, { message: 'Internal server error' }])(
    '%j tells nothing',
    (error) => {
      expect(recognize(error)).toBeUndefined();
    },
  );
});
