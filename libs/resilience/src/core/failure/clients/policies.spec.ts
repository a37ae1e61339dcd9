import { describe, expect, it } from '@jest/globals';
import { errorWith } from '../../../../../../test/support/harness.js';
import { recognize } from '../shapes.js';

describe("this library's own errors", () => {
  it.each([
    ['CircuitOpenError', 'refusal', false],
    ['ConcurrencyLimitExceededError', 'refusal', false],
    ['RateLimitExceededError', 'refusal', false],
    ['TimeLimitExceededError', 'timeout', true],
  ])('the name %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(errorWith({ name: key }))).toEqual({ kind, mayHaveHappened });
  });
});
