export interface Abortable {
  abort(reason: unknown): void;
}

const cascade: { calls: Iterable<Abortable>; reason: unknown }[] = [];

/** Aborts nested calls, and theirs, in a loop: a recursive method can nest deeper than the stack goes. */
export function abortAll(calls: Iterable<Abortable>, reason: unknown): void {
  const isUnderWay = cascade.length > 0;
  cascade.push({ calls, reason });
  if (isUnderWay) return;

  try {
    for (const level of cascade) {
      for (const call of level.calls) call.abort(level.reason);
    }
  } finally {
    cascade.length = 0;
  }
}

/** One listener for all the calls under a signal: adding or removing one takes time in proportion to the others. */
class SignalListener extends Set<Abortable> {
  handleEvent({ target }: Event): void {
    for (const call of this) call.abort((target as AbortSignal).reason);
  }
}

const listeners = new WeakMap<AbortSignal, SignalListener>();

export function abortWith(signal: AbortSignal, call: Abortable): void {
  if (signal.aborted) return call.abort(signal.reason);

  const listener = listeners.get(signal) ?? new SignalListener();
  listeners.set(signal, listener);
  if (listener.size === 0) signal.addEventListener('abort', listener);
  listener.add(call);
}

export function stopAbortingWith(signal: AbortSignal, call: Abortable): void {
  const listener = listeners.get(signal);
  listener?.delete(call);
  if (listener?.size === 0) signal.removeEventListener('abort', listener);
}
