import { describe, expect, it } from '@jest/globals';
import { errorWith } from '../../../../../test/support/harness.js';
import { describeError } from './describe-error.js';

describe('describeError', () => {
  it('gives the class, the code and the status, and never the message', () => {
    const message = 'postgres://app:s3cret@db/bank';
    const error = errorWith({ message, code: 'ERR_BAD_RESPONSE', response: { status: 503 } });

    expect(describeError(error)).toBe('Error, ERR_BAD_RESPONSE, 503');
  });

  it('follows causes, and says each word once', () => {
    const cause = errorWith({ cause: errorWith({ code: 'ECONNRESET' }) });

    expect(describeError(new TypeError('fetch failed', { cause }))).toBe('TypeError, Error, ECONNRESET');
  });

  it('stops at the fourth link of a chain', () => {
    const chain = ['E', 'D', 'C', 'B', 'A'].reduce((cause, code) => errorWith({ code, cause }), undefined);

    expect(describeError(chain)).toBe('Error, A, B, C, D');
  });

  it.each([['token=s3cret'], ['OK\nforged'], ['x'.repeat(65)], [{ toString: () => 's3cret' }]])(
    'leaves out a code that is not one plain word: %j',
    (code) => {
      expect(describeError(errorWith({ code }))).toBe('Error');
    },
  );

  it('gives the type of a thrown value that has no class', () => {
    expect(describeError(undefined)).toBe('undefined');
    expect(describeError(Object.create(null))).toBe('object');
  });

  it('does not quote a thrown string', () => {
    expect(describeError('s3cret')).toMatch(/^string$/i);
  });
});
