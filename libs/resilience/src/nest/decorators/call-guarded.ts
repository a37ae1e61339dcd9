import { defer, isObservable, type ObservableInput, throwError } from 'rxjs';
import { PermanentError, type Pipeline } from '../../core/index.js';
import { guardStream } from './guard-stream.js';
import type { GuardedMethod } from './guarded-method.js';
import { binderOf } from './method-binder.js';
import { unboundPipeline } from './unbound.js';

export type Method = (this: object | undefined, ...args: unknown[]) => unknown;

/** One call of a decorated method: finds the pipeline for its object, and runs the method through it. */
export function callGuarded(
  method: GuardedMethod,
  original: Method,
  self: object | undefined,
  args: unknown[],
): unknown {
  if (method.observable) {
    const subscribe = (): ObservableInput<unknown> => original.apply(self, args) as ObservableInput<unknown>;
    return defer(() => guardStream(pipelineOf(method, self), subscribe));
  }
  let unannounced: Error | undefined;
  try {
    const result = pipelineOf(method, self).execute(() => {
      const returned = original.apply(self, args);
      if (isObservable(returned)) throw (unannounced = unannouncedObservable(method));
      return returned;
    });
    return unannounced ? failBothWays(result, unannounced) : result;
  } catch (error) {
    return Promise.reject(error);
  }
}

function pipelineOf(method: GuardedMethod, self: object | undefined): Pipeline {
  return (self && binderOf(self)?.pipelineOf(method, self)) ?? unboundPipeline(method, self);
}

function unannouncedObservable({ declaredIn, key }: GuardedMethod): Error {
  return new PermanentError(
    `${declaredIn.name}.${String(key)} returned an Observable, which its compiled return type does not show. ` +
      "Add observable: true to its decorator's options.",
  );
}

/** The caller may subscribe or await; either way it should meet the error that says what to mend. */
function failBothWays(rejection: Promise<unknown>, error: Error): unknown {
  rejection.catch(() => undefined);
  return Object.assign(
    throwError(() => error),
    { then: rejection.then.bind(rejection), catch: rejection.catch.bind(rejection) },
  );
}
