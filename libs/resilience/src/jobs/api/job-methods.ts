import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Module } from '@nestjs/core/injector/module.js';
import type { JobsOf } from './job-scheduler.js';

// The root module needs this folder even when jobs are off. It loads nothing else of jobs/, so import none of it here.

/** On a prototype: a Map of the options of its `@Job` methods, inherited ones too. */
export const JOB_METHODS = 'resilience:jobs';

/** Nest calls these on any provider's value that has them, and `await` calls `then`. */
const NEVER_ENQUEUED = new Set([
  'onModuleInit',
  'onApplicationBootstrap',
  'onModuleDestroy',
  'beforeApplicationShutdown',
  'onApplicationShutdown',
  'then',
]);

/** A `@Job` method, and the provider that runs it. */
export interface JobMethod {
  readonly provider: InstanceWrapper;
  readonly prototype: object;
  readonly method: string;
}

export function* findJobMethods(modules: Iterable<Module>): Iterable<JobMethod> {
  for (const { providers, controllers } of modules) {
    for (const provider of [...providers.values(), ...controllers.values()]) {
      for (const prototype of prototypesOf(provider)) {
        const methods: Map<string, unknown> | undefined = Reflect.getMetadata(JOB_METHODS, prototype);
        for (const method of methods?.keys() ?? []) yield { provider, prototype, method };
      }
    }
  }
}

/** Of the class that a provider stands for, and of the one that it is. */
function prototypesOf({ token, instance }: InstanceWrapper): object[] {
  const ofToken: unknown = typeof token === 'function' ? token.prototype : undefined;
  const ofInstance: unknown = Object.getPrototypeOf(instance ?? {});
  return [ofToken, ofInstance].filter((prototype): prototype is object => Boolean(prototype));
}

/** An object with the methods of a class, each of which calls `enqueue` instead. */
export function enqueuersOf<T>(
  provider: abstract new (...args: never[]) => T,
  enqueue: (method: string, args: unknown[]) => Promise<unknown>,
): JobsOf<T> {
  if (typeof provider !== 'function') throw new TypeError('JobScheduler.of takes the class that has the @Job.');

  function isEnqueued(key: string | symbol): key is string {
    if (typeof key !== 'string' || NEVER_ENQUEUED.has(key)) return false;
    return key in provider.prototype && !(key in Object.prototype);
  }

  return new Proxy({} as JobsOf<T>, {
    get: (plainObject, key) =>
      isEnqueued(key) ? (...args: unknown[]) => enqueue(key, args) : Reflect.get(plainObject, key),
  });
}
