import { types } from 'node:util';
import { propertyOf } from './failure/causes.js';

const STACK_FRAME = /\n {4}at .+:\d+\)?$/gm;
const warnedAbout = new WeakSet<object>();

/** Runs a user's callback. If it throws or rejects, that is one process warning and no more. */
export function callSafely<Argument, Result>(
  callback: (argument: Argument) => Result,
  argument: Argument,
): Result | undefined {
  try {
    const result = callback(argument);
    if (types.isPromise(result)) result.catch((error: unknown) => warnOfThrow(callback, error));
    return result;
  } catch (error) {
    warnOfThrow(callback, error);
    return undefined;
  }
}

/** Asks a user's predicate. A promise is truthy whatever it holds, and would repeat calls that succeeded. */
export function askPredicate(predicate: (value: unknown) => unknown, value: unknown): boolean {
  const answer = callSafely(predicate, value);
  if (!types.isPromise(answer)) return Boolean(answer);
  warnOnce(predicate, 'when and whenResult must not be async. Their answer was taken for false.');
  return false;
}

/** One process warning for each subject, however often it is asked for. */
export function warnOnce(subject: object, message: string): void {
  if (warnedAbout.has(subject)) return;
  warnedAbout.add(subject);
  process.emitWarning(message, 'ResilienceWarning');
}

/** Says what was thrown and where, but not its message or fields, which may hold a secret. */
function warnOfThrow(callback: object, error: unknown): void {
  const className = propertyOf(propertyOf(error, 'constructor'), 'name');
  const what = typeof className === 'string' ? className : typeof error;
  const stack = propertyOf(error, 'stack');
  const frames = typeof stack === 'string' ? stack.match(STACK_FRAME) : null;
  warnOnce(callback, `A callback threw ${what}, and was ignored.${frames?.join('') ?? ''}`);
}
