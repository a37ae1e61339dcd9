import type { Attempt } from '../call/attempt.js';
import { causes } from '../failure/causes.js';

// The mark goes on the enclosing attempts, not on the error, which may be frozen or thrown again by a later call.
// Objects are held weakly, so a long attempt that catches many such errors does not grow.
const objects = new WeakMap<Attempt, WeakSet<object>>();
const lastPrimitive = new WeakMap<Attempt, unknown>();

const isObject = (value: unknown): value is object => Object(value) === value;

/** Tells the enclosing attempts that a retry gave up on this attempt's error. */
export function markExhausted({ parent, value }: Attempt): void {
  for (let outer = parent; outer; outer = outer.parent) {
    if (isObject(value)) objects.set(outer, (objects.get(outer) ?? new WeakSet()).add(value));
    else lastPrimitive.set(outer, value);
  }
}

export function innerRetryGaveUp(attempt: Attempt): boolean {
  const marked = objects.get(attempt);
  if (!marked && !lastPrimitive.has(attempt)) return false;
  return causes(attempt.value).some((link) =>
    isObject(link) ? marked?.has(link) : lastPrimitive.has(attempt) && lastPrimitive.get(attempt) === link,
  );
}
