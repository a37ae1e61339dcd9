import { awaitedScopes, type Scope } from '../../engine/scope.js';
import { causes } from '../../failure/causes.js';

/** The errors that retries have given up on under one attempt. */
class ExhaustedErrors {
  /** Held weakly, so that a long attempt which catches many such errors does not grow. */
  private readonly objects = new WeakSet<object>();
  private lastPrimitive: { value: unknown } | undefined;

  add(error: unknown): void {
    if (isObject(error)) this.objects.add(error);
    else this.lastPrimitive = { value: error };
  }

  has(error: unknown): boolean {
    if (isObject(error)) return this.objects.has(error);
    return this.lastPrimitive !== undefined && this.lastPrimitive.value === error;
  }
}

// The mark goes on the enclosing attempts, not on the error, which may be frozen or thrown again by a later call.
const byScope = new WeakMap<Scope, ExhaustedErrors>();

/** Tells the attempts around a call that its retry gave up on this error. */
export function markExhausted(origin: Scope | undefined, error: unknown): void {
  for (const scope of awaitedScopes(origin)) {
    const errors = byScope.get(scope) ?? new ExhaustedErrors();
    errors.add(error);
    byScope.set(scope, errors);
  }
}

export function innerRetryGaveUp(scope: Scope | undefined, error: unknown): boolean {
  const errors = scope && byScope.get(scope);
  return errors !== undefined && causes(error).some((link) => errors.has(link));
}

function isObject(value: unknown): value is object {
  return Object(value) === value;
}
