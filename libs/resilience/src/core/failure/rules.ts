// The terms in which `clients/` says what each error means.
import { propertyOf } from './causes.js';
import type { Failure } from './failure.js';

export type Test = (value: unknown) => boolean;

/** An exact value, a pattern for text, a test, a list of which one must fit, or an object whose properties all must. */
type Shape = string | number | boolean | RegExp | Test | readonly Shape[] | { readonly [property: string]: Shape };

/** Gives undefined for an error that it does not know. */
type Recognizer = (error: unknown) => Failure | undefined;

/** A verdict with the shape that it is for, or a function that finds one. */
type Rule = readonly [Failure, Shape] | Recognizer;

export const isPresent: Test = (value) => value !== undefined;
export const isText: Test = (value) => typeof value === 'string';

export function fits(shape: Shape): Test {
  if (typeof shape === 'function') return shape;
  if (typeof shape !== 'object') return (value) => value === shape;
  if (shape instanceof RegExp) return (value) => typeof value === 'string' && shape.test(value);
  if (Array.isArray(shape)) {
    const tests = shape.map(fits);
    return (value) => tests.some((test) => test(value));
  }
  const properties = Object.entries(shape).map(([key, inner]) => ({ key, test: fits(inner) }));
  return (value) => properties.every(({ key, test }) => test(propertyOf(value, key)));
}

/** The first rule that knows the error decides. */
export function firstOf(...rules: Rule[]): Recognizer {
  const recognizers = rules.map((rule) => (typeof rule === 'function' ? rule : recognizerOf(rule)));
  return (error) => {
    for (const recognizer of recognizers) {
      const failure = recognizer(error);
      if (failure) return failure;
    }
    return undefined;
  };
}

function recognizerOf([failure, shape]: readonly [Failure, Shape]): Recognizer {
  const test = fits(shape);
  return (error) => (test(error) ? failure : undefined);
}

/** Rules for errors of this shape alone. */
export function only(shape: Shape, ...rules: Rule[]): Recognizer {
  const test = fits(shape);
  const recognize = firstOf(...rules);
  return (error) => (test(error) ? recognize(error) : undefined);
}

/** Rules for one fact of the error: the property of this name, or what this function reads. */
export function by(fact: string | ((error: unknown) => unknown), ...rules: Rule[]): Recognizer {
  const recognize = firstOf(...rules);
  return (error) => recognize(typeof fact === 'string' ? propertyOf(error, fact) : fact(error));
}
