import { defer, finalize, from, isObservable, type Observable } from 'rxjs';
import type { KeyFunction } from '../core/engine/keys.js';
import type { Options } from '../core/engine/options.js';
import { PermanentError, type Pipeline } from '../core/index.js';
import { descriptionOf, type Kind } from '../core/policy-kinds.js';
import { standInFor } from '../nest/stand-in.js';
import { checkDeclarations, type GuardedMethod, guardedMethod, namingOf } from '../registry/guarded-method.js';
import { askForBinder, binderOf } from './binder.js';
import { guardStream } from './guard-stream.js';
import { StreamArguments } from './stream-arguments.js';
import { unboundPipeline } from './unbound.js';

type Method = (this: object | undefined, ...args: unknown[]) => unknown;
type Decorator = (target: object, key: string | symbol, descriptor: PropertyDescriptor) => void;
type Given = Options & { name?: string; observable?: boolean; key?: KeyFunction };

/** A placeholder, or a number that stands alone as in `3 seconds`, which should be refused and not taken for a name. */
const MEANT_AS_AMOUNT = /^\s*(\$\{|-[\d.]|[\d.]+(\s|$))/;

/** Notes one policy on a method, and sees that the method is wrapped once however many it has. */
export function decorate(kind: Kind, argument: object | string | number | undefined): Decorator {
  const { name, observable, key: keyFunction, ...options } = asOptions(kind, argument);
  const decorator = descriptionOf(kind).decorator.name;
  if (keyFunction !== undefined) checkKeyFunction(kind, keyFunction);

  return (target, key, descriptor) => {
    if (typeof descriptor?.value !== 'function') throw new TypeError(`${decorator} goes on a method.`);
    const method = guardedMethod(target, key);
    const hasItAlready = method.declarations.some((other) => other.kind === kind);
    if (hasItAlready) throw new TypeError(`${namingOf(method).name} has ${decorator} twice.`);

    method.declarations.push({ kind, name, options, key: keyFunction });
    method.isObservable ||= observable ?? isTypedAsObservable(target, key);
    checkDeclarations(method);

    if (descriptor.value !== method.wrapper) descriptor.value = wrap(method, descriptor.value);
    if (!method.isStatic) askForBinder(target);
  };
}

/** A decorator takes its options, its policy's name or, for some policies, the value of their one required option. */
function asOptions(kind: Kind, argument: object | string | number | undefined): Given {
  if (typeof argument === 'object') return argument as Given;

  const { decorator, options } = descriptionOf(kind);
  const { shorthand } = decorator;
  if (shorthand === undefined || argument === undefined) return { name: argument as string | undefined };

  const isValid = options.rules[shorthand]!.read(argument) !== undefined;
  const isAmount = isValid || typeof argument === 'number' || MEANT_AS_AMOUNT.test(argument);
  return isAmount ? { [shorthand]: argument } : { name: argument };
}

function checkKeyFunction(kind: Kind, keyFunction: unknown): void {
  const { decorator, options } = descriptionOf(kind);
  if (!('perKey' in options.rules)) throw new TypeError(`${decorator.name} takes no key.`);
  if (typeof keyFunction !== 'function')
    throw new TypeError(`${decorator.name}: key must be a function of the arguments.`);
}

function isTypedAsObservable(target: object, key: string | symbol): boolean {
  const returnType = Reflect.getMetadata('design:returntype', target, key);
  return typeof returnType?.prototype?.subscribe === 'function';
}

function wrap(method: GuardedMethod, original: Method): Method {
  function wrapper(this: object | undefined, ...args: unknown[]): unknown {
    // With a foreign wrapper between two of our decorators, all the policies go outside it, in their fixed order.
    if (method.wrapper !== wrapper) return original.apply(this, args);
    if (method.isObservable) return defer(() => callStream(method, original, this, args));
    return callAsync(method, original, this, args);
  }

  method.wrapper = standInFor(original, wrapper);
  return wrapper;
}

/** One call of a decorated method: finds the pipeline for its object, and runs the method through it. */
function callAsync(method: GuardedMethod, original: Method, self: object | undefined, args: unknown[]): unknown {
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

function callStream(
  method: GuardedMethod,
  original: Method,
  self: object | undefined,
  args: unknown[],
): Observable<unknown> {
  const pipeline = pipelineOf(method, self);
  const input = StreamArguments.among(args);
  const source = (): unknown => original.apply(self, input?.argsForAttempt() ?? args);
  return guardStream(pipeline, source, { self, args, input }).pipe(finalize(() => input?.release()));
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
