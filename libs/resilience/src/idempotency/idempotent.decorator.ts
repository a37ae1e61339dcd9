import { AsyncLocalStorage } from 'node:async_hooks';
import { standInFor } from '../nest/stand-in.js';

type CallerId = string | number | null | undefined;

export interface IdempotentOptions {
  /**
   * Whose key it is: a function that gives the stable id of the request's caller, such as a customer's.
   * With `'global'`, anyone who sends a key gets the answer that is stored for it.
   */
  // oxlint-disable-next-line typescript/no-explicit-any -- the request is Express's or Fastify's, with what guards add
  scope: 'global' | ((request: any) => CallerId | PromiseLike<CallerId>);
  /** False runs a request that has no key as on any other route. Default: true, which answers it with 400. */
  required?: boolean;
}

/** @internal One decorated method. */
export interface IdempotentRoute extends IdempotentOptions {
  /** Calls that could not be tied to a request: an interceptor in between has lost the async context. */
  untiedCalls: number;
}

/** @internal Ties a call of the method to its request. */
export const requestStorage = new AsyncLocalStorage<{ route: IdempotentRoute; call(method: () => unknown): unknown }>();

const ROUTE = Symbol('IdempotentRoute');
const DECLARER = Symbol('IdempotentDeclarer');

/** Runs a route's handler once for each `Idempotency-Key`, across replicas. A repeat gets the first answer. */
export function Idempotent(options: IdempotentOptions): MethodDecorator {
  if (options?.scope !== 'global' && typeof options?.scope !== 'function') {
    throw new TypeError("@Idempotent needs a scope: a function that gives the id of a request's caller, or 'global'.");
  }

  return (target, key, descriptor: PropertyDescriptor) => {
    const method: unknown = descriptor?.value;
    if (typeof method !== 'function') throw new TypeError('@Idempotent goes on a method.');
    if (idempotentRouteOf(method))
      throw new TypeError(`${target.constructor.name}.${String(key)} has @Idempotent twice.`);

    const route: IdempotentRoute = { ...options, untiedCalls: 0 };
    descriptor.value = standInFor(method, function (this: unknown, ...args: unknown[]): unknown {
      const request = requestStorage.getStore();
      if (request?.route === route) return request.call(() => method.apply(this, args));
      route.untiedCalls++;
      return method.apply(this, args);
    });
    Reflect.defineMetadata(ROUTE, route, descriptor.value);
    Reflect.defineMetadata(DECLARER, target, target, key);
  };
}

/** @internal Whether another decorator has replaced an idempotent method, and dropped its metadata. */
export function isHidden(prototype: Record<string, object>, key: string): boolean {
  const isDeclared = Reflect.getMetadata(DECLARER, prototype, key)?.[key] === prototype[key];
  return isDeclared && !idempotentRouteOf(prototype[key]!);
}

/** @internal */
export function idempotentRouteOf(method: object): IdempotentRoute | undefined {
  return Reflect.getMetadata(ROUTE, method);
}
