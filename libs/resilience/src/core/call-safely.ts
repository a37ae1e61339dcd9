import { inspect, types } from 'node:util';
import { unlessItThrows } from './failure/causes.js';

const reported = new WeakSet<object>();

/** Runs a user's callback. If it throws or rejects, that is one process warning and no more. */
export function callSafely<Argument, Result>(
  callback: (argument: Argument) => Result,
  argument: Argument,
): Result | undefined {
  try {
    const result = callback(argument);
    if (types.isPromise(result)) result.catch(report.bind(undefined, callback));
    return result;
  } catch (error) {
    return report(callback, error);
  }
}

/** Asks a user's predicate. A promise is truthy whatever it holds, and would repeat calls that succeeded. */
export function holds(predicate: (value: unknown) => unknown, value: unknown): boolean {
  const answer = callSafely(predicate, value);
  if (!types.isPromise(answer)) return Boolean(answer);
  warnOnce(predicate, 'when and whenResult must not be async. Their answer was taken for false.');
  return false;
}

function report(callback: object, error: unknown): undefined {
  warnOnce(callback, `A callback threw, and was ignored: ${unlessItThrows(() => inspect(error))}`);
}

function warnOnce(callback: object, message: string): void {
  if (reported.has(callback)) return;
  reported.add(callback);
  process.emitWarning(message, 'ResilienceWarning');
}
