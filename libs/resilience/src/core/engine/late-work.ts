import { AsyncResource, executionAsyncId, executionAsyncResource } from 'node:async_hooks';
import { types } from 'node:util';

// Code that runs in the async context of an attempt that is over may be that attempt's work, going on. It may as well
// be a handler of a pooled socket which the attempt happened to open. Nothing tells the two apart for certain, so
// what an attempt imposes on late calls wears off.

/** How long the work of an interrupted attempt is kept from making further calls. */
export const ABORTS_LATE_CALLS_FOR = 60_000;

/** How long what a repeated attempt left running is kept from having effects. `fetch` waits no longer for a reply. */
export const REFUSES_LATE_EFFECTS_FOR = 300_000;

/** Whether a socket, a timer or a stream is calling back, rather than work going on after an `await`. */
export function isInCallback(): boolean {
  // From Node 24, a promise's continuation has no async resource.
  if (executionAsyncId() === 0) return false;
  const resource = executionAsyncResource();
  return !types.isPromise(resource) && !(resource instanceof AsyncResource);
}
