import { defer, from, isObservable } from 'rxjs';
import { PermanentError, type Pipeline } from '../core/index.js';
import { binderOf } from './binder.js';
import { guardStream } from './guard-stream.js';
import { type GuardedMethod, namingOf } from '../registry/guarded-method.js';
import { unboundPipeline } from './unbound.js';

export type Method = (this: object | undefined, ...args: unknown[]) => unknown;

/** One call of a decorated method: finds the pipeline for its object, and runs the method through it. */
export function callGuarded(
  method: GuardedMethod,
  original: Method,
  self: object | undefined,
  args: unknown[],
): unknown {
  if (method.isObservable) {
    return defer(() => guardStream(pipelineOf(method, self), () => original.apply(self, args), { self, args }));
  }

  let returnedObservable = false;
  const work = (): unknown => {
    const returned = original.apply(self, args);
    returnedObservable = isObservable(returned);
    if (returnedObservable) throw unannouncedObservable(method);
    return returned;
  };

  try {
    const result = pipelineOf(method, self).execute(work, { self, args });
    return returnedObservable ? failBothWays(result) : result;
  } catch (error) {
    return Promise.reject(error);
  }
}

function pipelineOf(method: GuardedMethod, self: object | undefined): Pipeline {
  const catalog = self && binderOf(self)?.catalog;
  return catalog ? catalog.ofMethod(method, Object.getPrototypeOf(self)) : unboundPipeline(method, self);
}

function unannouncedObservable(method: GuardedMethod): Error {
  const advice = "Add observable: true to its decorator's options.";
  return new PermanentError(`${namingOf(method).name} returned an Observable, unlike its compiled type. ${advice}`);
}

/** The caller may subscribe or await; either way it should meet the error that says what to mend. */
function failBothWays(rejection: Promise<unknown>): unknown {
  rejection.catch(() => undefined);
  return Object.assign(from(rejection), {
    then: rejection.then.bind(rejection),
    catch: rejection.catch.bind(rejection),
  });
}
