import type { Kind, Options } from '../policies/policy-kinds.js';

/** What one decorator says. Its options may still hold placeholders. */
export interface Declaration {
  readonly name: string | undefined;
  readonly options: Options;
}

/** A class, as far as we need it. */
export interface Owner {
  readonly name: string;
  readonly prototype: object;
}

/** One method, with all its policy decorators. */
export interface GuardedMethod {
  readonly declaredIn: Owner;
  readonly key: string | symbol;
  readonly declarations: Partial<Record<Kind, Declaration>>;
  observable: boolean;
  /** The one wrapper that applies the policies. */
  wrapper: unknown;
}

const byPrototype = new WeakMap<object, Map<string | symbol, GuardedMethod>>();

export function guardedMethod(target: object, key: string | symbol): GuardedMethod {
  const methods = byPrototype.get(target) ?? new Map<string | symbol, GuardedMethod>();
  const declaredIn = (typeof target === 'function' ? target : target.constructor) as Owner;
  const method = methods.get(key) ?? {
    declaredIn,
    key,
    declarations: {},
    observable: false,
    wrapper: undefined,
  };
  byPrototype.set(target, methods.set(key, method));
  return method;
}

/** The guarded methods that an object with this prototype has, inherited ones too. */
export function guardedMethodsOf(prototype: object | null): GuardedMethod[] {
  const methods: GuardedMethod[] = [];
  for (let link = prototype; link; link = Object.getPrototypeOf(link)) {
    methods.push(...(byPrototype.get(link)?.values() ?? []));
  }
  return methods;
}

/**
 * The class that names the method's policies. Two clients that inherit one method get a breaker each,
 * while a method that is overridden, and so reached through `super`, keeps the name of its own class.
 */
export function ownerOf(method: GuardedMethod, prototype: object | null): Owner {
  for (let link = prototype; link; link = Object.getPrototypeOf(link)) {
    if (link === method.declaredIn.prototype) return prototype!.constructor as Owner;
    if (Object.hasOwn(link, method.key)) break;
  }
  return method.declaredIn;
}

export function methodName(method: GuardedMethod, owner: Owner): string {
  return `${owner.name}.${String(method.key)}`;
}
