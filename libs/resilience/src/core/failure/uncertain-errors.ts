import { causes } from './causes.js';

const MARKED = Symbol.for('nestjs-resilience-starter.uncertain-errors');

// A set rather than a property, since an error may be frozen. Copies of this package share it.
const marked = ((globalThis as { [MARKED]?: WeakSet<object> })[MARKED] ??= new WeakSet());

/** Notes that the call which ends with this error may have had an effect, whatever the error says of itself. */
export function markUncertain(error: unknown): void {
  if (Object(error) === error) marked.add(error as object);
}

export function isMarkedUncertain(error: unknown): boolean {
  return causes(error).some((link) => marked.has(link as object));
}
