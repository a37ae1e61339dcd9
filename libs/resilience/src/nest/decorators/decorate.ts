import { about, type Kind } from '../policies/policy-kinds.js';
import { askForBinder } from './binder.js';
import { callGuarded, type Method } from './call-guarded.js';
import { type GuardedMethod, guardedMethod, namingOf } from './guarded-method.js';

type Decorator = (target: object, key: string | symbol, descriptor: PropertyDescriptor) => void;

/** Notes one policy on a method, and sees that the method is wrapped once however many it has. */
export function decorate(kind: Kind, given: { name?: string; observable?: boolean }): Decorator {
  const { name, observable, ...options } = given;
  return (target, key, descriptor) => {
    const { decorator } = about(kind);
    if (typeof descriptor?.value !== 'function') throw new TypeError(`${decorator} goes on a method.`);
    const method = guardedMethod(target, key);
    const twice = method.declarations.some((other) => other.kind === kind);
    if (twice) throw new TypeError(`${namingOf(method).name} has ${decorator} twice.`);
    method.declarations.push({ kind, name, options });
    const returnType = Reflect.getMetadata('design:returntype', target, key);
    method.observable ||= observable ?? typeof returnType?.prototype?.subscribe === 'function';
    if (method.observable && method.declarations.some((declared) => declared.options.whenResult)) {
      throw new TypeError(`${namingOf(method).name} returns an Observable, whose values whenResult cannot hold back.`);
    }
    if (descriptor.value !== method.wrapper) descriptor.value = wrap(method, descriptor.value);
    if (typeof target !== 'function') askForBinder(target);
  };
}

function wrap(method: GuardedMethod, original: Method): Method {
  function wrapper(this: object | undefined, ...args: unknown[]): unknown {
    // With a foreign wrapper between two of our decorators, all the policies go outside it, in their fixed order.
    return method.wrapper === wrapper ? callGuarded(method, original, this, args) : original.apply(this, args);
  }
  // Nest keeps a route, its guards and its docs on the function itself; losing them would lose the guard.
  for (const key of Reflect.getMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getMetadata(key, original), wrapper);
  }
  Object.defineProperties(wrapper, { name: { value: original.name }, length: { value: original.length } });
  return (method.wrapper = Object.assign(wrapper, original));
}
