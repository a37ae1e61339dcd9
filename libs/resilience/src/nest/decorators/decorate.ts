import { Inject, Optional } from '@nestjs/common';
import { Observable } from 'rxjs';
import { type Kind, KINDS } from '../policies/policy-kinds.js';
import { callGuarded, type Method } from './call-guarded.js';
import { type GuardedMethod, guardedMethod } from './guarded-method.js';
import { bind, BINDER, MethodBinder } from './method-binder.js';

type Decorator = (target: object, key: string | symbol, descriptor: PropertyDescriptor) => void;

/** Notes one policy on a method, and sees that the method is wrapped once however many it has. */
export function decorate(kind: Kind, given: { name?: string; observable?: boolean }): Decorator {
  const { name, observable, ...options } = given;
  return (target, key, descriptor) => {
    const { decorator } = KINDS[kind];
    if (typeof descriptor?.value !== 'function') throw new TypeError(`${decorator} goes on a method.`);
    const method = guardedMethod(target, key);
    if (method.declarations[kind]) {
      throw new TypeError(`${method.declaredIn.name}.${String(key)} has ${decorator} twice.`);
    }
    method.declarations[kind] = { name, options };
    method.observable ||= observable ?? returnsObservable(target, key);
    if (descriptor.value !== method.wrapper) descriptor.value = wrap(method, descriptor.value);
    if (typeof target !== 'function') askForBinder(target);
  };
}

function returnsObservable(target: object, key: string | symbol): boolean {
  const type = Reflect.getMetadata('design:returntype', target, key);
  return type === Observable || typeof type?.prototype?.subscribe === 'function';
}

function wrap(method: GuardedMethod, original: Method): Method {
  function wrapper(this: object | undefined, ...args: unknown[]): unknown {
    // With a foreign wrapper between two of our decorators, all the policies go outside it, in their fixed order.
    return method.wrapper === wrapper
      ? callGuarded(method, original, this, args)
      : original.apply(this, args);
  }
  // Nest keeps a route, its guards and its docs on the function itself; losing them would lose the guard.
  for (const key of Reflect.getMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getMetadata(key, original), wrapper);
  }
  Object.defineProperties(wrapper, { name: { value: original.name }, length: { value: original.length } });
  return (method.wrapper = Object.assign(wrapper, original));
}

/** Nest injects the binder into each instance that it makes, in whatever scope. */
function askForBinder(prototype: object): void {
  if (BINDER in prototype) return;
  Object.defineProperty(prototype, BINDER, {
    set(this: object, binder: unknown) {
      // A test's automocker supplies something for every token.
      if (binder instanceof MethodBinder) bind(this, binder);
    },
  });
  Inject(MethodBinder)(prototype, BINDER);
  Optional()(prototype, BINDER);
}
