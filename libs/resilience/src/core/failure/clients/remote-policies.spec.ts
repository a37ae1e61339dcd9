import { describe, expect, it } from '@jest/globals';
import { classify } from '../classify.js';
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
