import { inspect, types } from 'node:util';

const reported = new WeakSet<object>();

/** Runs a user's listener or predicate. If it throws or rejects, that is one process warning and no more. */
export function callSafely<Argument, Result>(
  callback: (argument: Argument) => Result,
  argument: Argument,
): Result | undefined {
  const report = (error: unknown): undefined => {
    if (reported.has(callback)) return;
    reported.add(callback);
    process.emitWarning(`A callback threw, and was ignored: ${inspect(error)}`, 'ResilienceWarning');
  };
  try {
    const result = callback(argument);
    if (types.isPromise(result)) result.catch(report);
    return result;
  } catch (error) {
    return report(error);
  }
}
