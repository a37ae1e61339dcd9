import { runInNewContext } from 'node:vm';
import { describe, expect, it, jest } from '@jest/globals';
import fc from 'fast-check';
import { encodeArguments } from './storable.js';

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
          return expect((error as Error).message).toMatch(/^Work.run: argument 0 /);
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
    [10n, 'argument 1 has a value of type bigint'],
    [() => {}, 'argument 1 has a value of type function'],
    [Symbol('s'), 'argument 1 has a value of type symbol'],
    [{ when: [new Date()] }, 'argument 1 has a value of type Date at "0"'],
    [new Dto(), 'argument 1 has a value of type Dto'],
    [{ amount: NaN }, 'argument 1 has NaN at "amount"'],
    [undefined, 'argument 1 has undefined'],
    [cycle, 'argument 1 has a cycle'],
    [
      Object.defineProperty({}, 'lazy', { enumerable: true, get: () => cycle.missing.field }),
      'argument 1 cannot be read',
    ],
    [JSON.parse('['.repeat(50_000) + ']'.repeat(50_000)), 'argument 1 has a cycle, or is nested too deep'],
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

  it.each([
    ['alone', (value) => value],
    ['inside an object', (value) => ({ files: [value] })],
  ])('are refused before a Buffer %s is expanded', (_, wrap) => {
    const buffer = Buffer.alloc(8);
    const expand = jest.spyOn(buffer, 'toJSON');

    expect(() => encode(wrap(buffer))).toThrow('has a value of type Buffer');
    expect(expand).not.toHaveBeenCalled();
  });

  it('are refused in a short message when a key is huge', () => {
    expect(() => encode({ ['k'.repeat(200_000)]: 1n })).toThrow(/^.{1,300}$/);
  });

  it('are refused without being walked to the end when they are vast', () => {
    let vast: unknown = 1;
    for (let level = 0; level < 60; level++) vast = [vast, vast];
    expect(() => encode(vast)).toThrow('too large');
  });
});
