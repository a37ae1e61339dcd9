import { Inject, Optional } from '@nestjs/common';
import type { AppProviders } from '../nest/internals/app-providers.js';
import type { PipelineCatalog } from '../registry/pipeline-catalog.js';

const BINDER = Symbol('ResilienceBinder');
const APPS = Symbol.for('nestjs-resilience-starter.apps');

/**
 * Every app of this process, from its first provider until it is closed. Copies of this package share the set,
 * or one that a company's library brings along would take production for a unit test, and skip its policies.
 */
export const runningApps = ((globalThis as { [APPS]?: Set<Binder> })[APPS] ??= new Set());
/** The binder is a property, so that a proxy around the object finds it too; these objects take none. */
const bindersOfFrozen = new WeakMap<object, Binder>();

/** Ties one app's objects to that app's pipelines. */
export class Binder {
  starting = true;

  constructor(
    private readonly providers: AppProviders,
    /** Comes later under `forRootAsync`, whose factory may itself inject a provider with guarded methods. */
    public catalog?: PipelineCatalog,
  ) {
    runningApps.add(this);
  }

  bind(instance: object): void {
    const tookIt = Reflect.defineProperty(instance, BINDER, { value: this, configurable: true });
    if (!tookIt) bindersOfFrozen.set(instance, this);
  }

  /** Nest injects nothing into what `useFactory` and `useValue` give, so those are bound from here. */
  bindProducts(): void {
    for (const product of this.providers.products()) {
      if (asksForBinder(product)) this.bind(product);
    }
  }

  onApplicationShutdown(): void {
    runningApps.delete(this);
  }
}

const asksForBinder = (instance: object): boolean => BINDER in (Object.getPrototypeOf(instance) ?? {});

/** Has Nest inject the binder into each instance of the class that it makes, in whatever scope. */
export function askForBinder(prototype: object): void {
  if (BINDER in prototype) return;
  Object.defineProperty(prototype, BINDER, {
    set(this: object, binder: unknown) {
      // A test's automocker supplies something for every token.
      if (binder instanceof Binder) binder.bind(this);
    },
  });
  Inject(Binder)(prototype, BINDER);
  Optional()(prototype, BINDER);
}

export function binderOf(instance: { [BINDER]?: Binder }): Binder | undefined {
  const bound = instance[BINDER];
  if (bound) return bound;

  // A factory's product may be called before the start has come round to it.
  for (const app of runningApps) {
    if (app.starting) app.bindProducts();
  }
  return instance[BINDER] ?? bindersOfFrozen.get(instance);
}
