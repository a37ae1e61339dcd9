import type { Call } from './call.js';

const cascade: [calls: Iterable<Call>, reason: unknown][] = [];

/** Aborts nested calls, and theirs, in a loop: a recursive method can nest deeper than the stack goes. */
export function abortAll(calls: Iterable<Call>, reason: unknown): void {
  if (cascade.push([calls, reason]) > 1) return;
  try {
    for (const [level, why] of cascade) for (const call of level) call.abort(why);
  } finally {
    cascade.length = 0;
  }
}

/** One listener for all the calls under a signal: adding or removing one takes time in proportion to the others. */
class Watch extends Set<Call> {
  handleEvent({ target }: Event): void {
    for (const call of this) call.abort((target as AbortSignal).reason);
  }
}

const watches = new WeakMap<AbortSignal, Watch>();

export function watch(signal: AbortSignal, call: Call): void {
  let calls = watches.get(signal);
  if (!calls) watches.set(signal, (calls = new Watch()));
  if (calls.size === 0) signal.addEventListener('abort', calls);
  calls.add(call);
}

export function unwatch(signal: AbortSignal, call: Call): void {
  const calls = watches.get(signal)!;
  calls.delete(call);
  if (calls.size === 0) signal.removeEventListener('abort', calls);
}
