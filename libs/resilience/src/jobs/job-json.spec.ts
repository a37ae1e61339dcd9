import { runInNewContext } from 'node:vm';
import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { encodeArguments } from './job-json.js';

const encode = (...args) => encodeArguments('Work.run', args);

describe("a job's arguments", () => {
  it('come back the same, or are refused', () => {
    const anything = fc.anything({
      withBigInt: true,
      withDate: true,
      withMap: true,
      withSet: true,
      withTypedArray: true,
      withBoxedValues: true,
      withSparseArray: true,
      withNullPrototype: true,
      stringUnit: 'binary',
    });
    let accepted = 0;
    fc.assert(
      fc.property(anything, (value) => {
        let json;
        try {
          json = encode([value]);
        } catch (error) {
          return expect((error as Error).message).toMatch(/^Work.run: argument 0\[0\]/);
        }
        accepted++;
        expect(JSON.parse(json)).toEqual([[value]]);
      }),
      { seed: 3, numRuns: 3000 },
    );
    expect(accepted).toBeGreaterThan(200);
  });

  const cycle: any = { inner: {} };
  cycle.inner.outer = cycle;
  class Dto {}

  it.each([
    [10n, 'argument 1 is a BigInt'],
    [() => {}, 'argument 1 is a function'],
    [Symbol('s'), 'argument 1 is a symbol'],
    [{ when: [new Date()] }, 'argument 1.when[0] is an instance of Date'],
    [new Dto(), 'argument 1 is an instance of Dto'],
    [{ amount: NaN }, 'argument 1.amount is NaN'],
    [undefined, 'argument 1 is undefined'],
    [cycle, 'argument 1.inner.outer is a cycle'],
    [JSON.parse('['.repeat(5000) + ']'.repeat(5000)), 'is nested more than 100 deep'],
  ])('are refused by position (%#)', (value, message) => {
    expect(() => encode('first', value, 'last')).toThrow(message);
  });

  it('may leave out optional values, repeat an object, and come from another realm', () => {
    const shared = runInNewContext('({ a: [1] })');
    expect(encode({ left: undefined }, shared, shared, undefined)).toBe('[{},{"a":[1]},{"a":[1]}]');
  });

  it('may be 256 KB, counted in bytes', () => {
    expect(encode('x'.repeat(256 * 1024 - 4))).toHaveLength(256 * 1024);
    expect(() => encode('x'.repeat(256 * 1024 - 3))).toThrow('the limit is 256 KB');
    expect(() => encode('é'.repeat(128 * 1024))).toThrow('the limit is 256 KB');
  });

  it('are refused without being walked to the end when they are vast', () => {
    let vast: unknown = 1;
    for (let level = 0; level < 60; level++) vast = [vast, vast];
    expect(() => encode(vast)).toThrow('too large');
  });
});
