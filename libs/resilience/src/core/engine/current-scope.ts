import { AsyncLocalStorage } from 'node:async_hooks';
import type { AttemptContext } from './context.js';
import { awaitedScopes, type Scope } from './scope.js';

/** @internal */
export const scopeStorage = new AsyncLocalStorage<Scope | undefined>();

/** The attempt that the calling code runs under. Undefined outside one, and once its work has ended. */
export function currentAttempt(): AttemptContext | undefined {
  return scopeStorage.getStore()?.context;
}

/** Runs `work` outside any attempt: it is not aborted with the current one, and its effects are not that one's. */
export function detached<T>(work: () => T): T {
  return scopeStorage.run(undefined, work);
}

/** @internal The signal that a request made now should abort with. Handlers of a socket left behind get none. */
export function inheritedSignal(): AbortSignal | undefined {
  const scope = scopeStorage.getStore();
  return scope?.ownsRunningCode() ? scope.context?.signal : undefined;
}

/** @internal An object that is the same for all the attempts that any retry around the calling code makes. */
export function outermostCall(): object | undefined {
  return [...awaitedScopes(scopeStorage.getStore())].at(-1)?.call;
}
