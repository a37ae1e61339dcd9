import { callerOf } from '../../engine/caller.js';
import { awaitedScopes, type Scope } from '../../engine/scope.js';
import { causes } from '../../failure/causes.js';

/**
 * The errors that retries have given up on under each attempt. The mark is not on the error, which may be frozen or
 * thrown again by a later call. Objects are held weakly, so that a long attempt which catches many does not grow.
 */
const exhausted = new WeakMap<Scope, { objects: WeakSet<object>; lastPrimitive?: { value: unknown } }>();

/** Tells the attempts around a call that its retry gave up on this error. */
export function markExhausted(origin: Scope | undefined, error: unknown): void {
  const caller = callerOf(origin);
  if (caller) caller.retryGaveUp = true;
  for (const scope of awaitedScopes(origin)) {
    const errors = exhausted.get(scope) ?? { objects: new WeakSet() };
    if (Object(error) === error) errors.objects.add(error as object);
    else errors.lastPrimitive = { value: error };
    exhausted.set(scope, errors);
  }
}

export function innerRetryGaveUp(scope: Scope | undefined, error: unknown): boolean {
  const errors = scope && exhausted.get(scope);
  if (!errors) return false;
  const { objects, lastPrimitive } = errors;
  return causes(error).some((link) => objects.has(link as object) || (lastPrimitive && lastPrimitive.value === link));
}
