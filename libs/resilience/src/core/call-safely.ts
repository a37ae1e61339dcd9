import { types } from 'node:util';
import { propertyOf } from './failure/causes.js';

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

/** Says what was thrown and where, but not its message or fields, which may hold a secret. */
function report(callback: object, error: unknown): undefined {
  const [kind, stack] = [propertyOf(propertyOf(error, 'constructor'), 'name'), propertyOf(error, 'stack')];
  const frames = (typeof stack === 'string' && stack.match(/\n {4}at .+:\d+\)?$/gm)) || [];
  const what = typeof kind === 'string' ? kind : typeof error;
  warnOnce(callback, `A callback threw ${what}, and was ignored.${frames.join('')}`);
}

function warnOnce(callback: object, message: string): void {
  if (reported.has(callback)) return;
  reported.add(callback);
  process.emitWarning(message, 'ResilienceWarning');
}
