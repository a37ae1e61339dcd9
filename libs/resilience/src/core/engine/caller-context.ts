import { AsyncResource } from 'node:async_hooks';
import { scopeStorage } from './current-scope.js';
import type { Scope } from './scope.js';

// Node's own default, but in an object that is quicker to read.
const RESOURCE_OPTIONS = { requireManualDestroy: false };

/** The caller's async context, kept over a wait that a shared timer or another caller may end. */
export function captureContext(): AsyncResource {
  return new AsyncResource('ResilientCall', RESOURCE_OPTIONS);
}

/** Before Node 24, `enterWith` changes the resource that it runs in, so the caller's own scope is put back. */
export function runAsCaller(context: AsyncResource, origin: Scope | undefined, step: () => void): void {
  context.runInAsyncScope(() => scopeStorage.run(origin, step));
}
