import { defer, finalize, from, isObservable } from 'rxjs';
import { PermanentError, type Pipeline } from '../core/index.js';
import { binderOf } from './binder.js';
import { guardStream } from './guard-stream.js';
import { type GuardedMethod, namingOf } from '../registry/guarded-method.js';
import { StreamArguments } from './stream-arguments.js';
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
    return defer(() => {
      const pipeline = pipelineOf(method, self);
      const input = StreamArguments.among(args);
      const source = (): unknown => original.apply(self, input?.argsForAttempt() ?? args);
      const values = guardStream(pipeline, source, { self, args, input });
      return input ? values.pipe(finalize(() => input.release())) : values;
    });
  }

  let input: StreamArguments | undefined;
  let returnedObservable = false;
  const work = (): unknown => {
    const returned = original.apply(self, input?.argsForAttempt() ?? args);
    returnedObservable = isObservable(returned);
    if (returnedObservable) throw unannouncedObservable(method);
    return returned;
  };

  try {
    const pipeline = pipelineOf(method, self);
    input = StreamArguments.among(args);
    const answer = pipeline.execute(work, { self, args, input });
    const result = input ? answer.finally(() => input!.release()) : answer;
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
