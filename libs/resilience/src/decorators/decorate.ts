import type { Options } from '../core/engine/description.js';
import type { KeyFunction } from '../core/engine/keys.js';
import { descriptionOf, type Kind } from '../core/policy-kinds.js';
import { standInFor } from '../nest/stand-in.js';
import { askForBinder } from './binder.js';
import { callGuarded, type Method } from './call-guarded.js';
import { checkDeclarations, type GuardedMethod, guardedMethod, namingOf } from '../registry/guarded-method.js';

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
    const isOutermost = method.wrapper === wrapper;
    return isOutermost ? callGuarded(method, original, this, args) : original.apply(this, args);
  }

  method.wrapper = standInFor(original, wrapper);
  return wrapper;
}
