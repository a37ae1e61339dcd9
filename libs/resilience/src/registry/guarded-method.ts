import type { Options } from '../core/engine/options.js';
import type { KeyFunction } from '../core/engine/keys.js';
import { descriptionOf, type Kind } from '../core/policy-kinds.js';

/** What one decorator says. Its options may still hold placeholders. */
export interface Declaration {
  readonly kind: Kind;
  readonly name: string | undefined;
  readonly options: Options;
  /** It belongs to the method, not to the policy: methods that share a policy have arguments of their own. */
  readonly key: KeyFunction | undefined;
}

type Class = { readonly name: string; readonly prototype: object };

/** One method, with all its policy decorators. */
export interface GuardedMethod {
  readonly declaredIn: Class;
  readonly key: string | symbol;
  readonly declarations: Declaration[];
  readonly isStatic: boolean;
  isObservable: boolean;
  /** The one wrapper that applies the policies. */
  wrapper?: unknown;
}

const byPrototype = new Map<object, Map<string | symbol, GuardedMethod>>();

/** Of the classes loaded so far that declare a guarded method. */
export function guardedPrototypes(): object[] {
  return [...byPrototype.keys()].filter((target) => typeof target !== 'function');
}

/** The record of a method, which its first decorator makes. */
export function guardedMethod(target: object, key: string | symbol): GuardedMethod {
  const methods = byPrototype.get(target) ?? new Map<string | symbol, GuardedMethod>();
  byPrototype.set(target, methods);

  const isStatic = typeof target === 'function';
  const declaredIn = isStatic ? target : target.constructor;
  const method = methods.get(key) ?? { declaredIn, key, declarations: [], isStatic, isObservable: false };
  methods.set(key, method);
  return method;
}

/** The guarded methods that an object with this prototype has, inherited ones too. */
export function guardedMethodsOf(prototype: object | null): GuardedMethod[] {
  if (!prototype) return [];
  const own = byPrototype.get(prototype)?.values() ?? [];
  return [...own, ...guardedMethodsOf(Object.getPrototypeOf(prototype))];
}

/** Throws when a policy cannot work on this method. `prototype` is that of the objects, once it is known. */
export function checkDeclarations(method: GuardedMethod, prototype?: object): void {
  const holder = method.isStatic ? method.declaredIn : prototype;
  for (const { kind, options } of method.declarations) {
    const objection = descriptionOf(kind).decorator.objectTo?.(options, { isObservable: method.isObservable, holder });
    if (objection) throw new TypeError(`${namingOf(method, prototype).name} ${objection}.`);
  }
}

/**
 * The method's `Class.method`, and that class. Two clients that inherit one method get a breaker each,
 * while a method that is overridden, and so reached through `super`, keeps the name of its own class.
 */
export function namingOf(
  { declaredIn, key }: GuardedMethod,
  prototype = declaredIn.prototype,
): { name: string; owner: Class } {
  let holder: object | null = prototype;
  while (holder && !Object.hasOwn(holder, key)) holder = Object.getPrototypeOf(holder);
  const owner = holder === declaredIn.prototype ? prototype.constructor : declaredIn;
  return { name: `${owner.name}.${String(key)}`, owner };
}
