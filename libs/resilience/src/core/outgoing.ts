// What a client that sends a request asks of the attempts around it.
import { callerOf } from './engine/caller.js';
import type { Effect } from './engine/effects.js';
import { intercepted } from './engine/interceptor.js';
import { awaitedScopes, beginEffect, enclosingScopes, type Scope, scopeStorage } from './engine/scope.js';
import { failureOf } from './failure/classify.js';
import { isUncertain } from './failure/failure.js';

/** The signal that a request made now should abort with. Handlers of a socket left behind get none. */
export function inheritedSignal(): AbortSignal | undefined {
  const scope = scopeStorage.getStore();
  return scope?.ownsRunningCode() ? scope.context?.signal : undefined;
}

/**
 * The milliseconds until the nearest time limit around the calling code ends, or its request's deadline if that is
 * sooner. Infinity if there is neither.
 */
export function timeLeft(): number {
  const innermost = scopeStorage.getStore();
  let left = callerOf(innermost)?.timeLeft ?? Infinity;
  for (const scope of awaitedScopes(innermost)) left = Math.min(left, scope.timeLeft);
  return Math.max(left, 0);
}

/** Whether the calling code runs under a guarded call, a job, or a request that propagation follows. */
export function isGuarded(): boolean {
  const scopes = [...enclosingScopes(scopeStorage.getStore())];
  return scopes.some((scope) => scope.call !== undefined || scope.context !== undefined || scope.refusesEffects);
}

/** An object that is the same for all the attempts that any retry around the calling code makes. */
export function outermostCall(): object | undefined {
  return [...awaitedScopes(scopeStorage.getStore())].at(-1)?.call;
}

/** The attempt whose time limit bounds the calling code. One outside a retry is meant for several tries, not for one. */
export function timeLimitedAttempt(): Pick<Scope, 'isAwaited'> | undefined {
  for (const scope of awaitedScopes(scopeStorage.getStore())) {
    if (scope.expiresAt !== undefined) return scope;
    if (scope.call?.mayRetry) break;
  }
  return undefined;
}

/** Sends a request that must not be repeated, unless one of `signals` aborts before that. */
export function sendAsEffect<T>(effect: Effect, signals: AbortSignal[], send: () => Promise<T>): Promise<T> {
  return intercepted(effect.name, send, (task) => noteAndSend(effect, signals, task));
}

async function noteAndSend<T>(effect: Effect, signals: AbortSignal[], send: () => Promise<T>): Promise<T> {
  const origin = scopeStorage.getStore();
  const classifiers = [...awaitedScopes(origin)].flatMap(({ call }) => call?.allClassifiers ?? []);
  try {
    await beginEffect(effect, origin);
    for (const signal of signals) signal.throwIfAborted();
  } catch (error) {
    effect.end('none');
    throw error;
  }

  try {
    const response = await send();
    effect.end('done');
    return response;
  } catch (error) {
    effect.end(isUncertain(failureOf(error, classifiers)) ? 'uncertain' : 'none');
    throw error;
  }
}
