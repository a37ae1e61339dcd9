import type { Pipeline } from '../../core/index.js';
import type { AppProviders } from '../app-providers.js';
import type { PipelineCatalog } from '../policies/pipeline-catalog.js';
import { type GuardedMethod, guardedMethodsOf } from './guarded-method.js';

export const BINDER = Symbol('ResilienceBinder');

interface Bound {
  [BINDER]?: MethodBinder;
}

/** Every app of this process, from its first provider until it is closed. */
const running = new Set<MethodBinder>();

/** The binder is a property, so that a proxy around the object finds it too; these objects take none. */
const frozen = new WeakMap<object, MethodBinder>();

export function anAppIsRunning(): boolean {
  return running.size > 0;
}

export function bind(instance: object, binder: MethodBinder): void {
  if (!Reflect.defineProperty(instance, BINDER, { value: binder, configurable: true }))
    frozen.set(instance, binder);
}

export function binderOf(instance: Bound): MethodBinder | undefined {
  // A factory's product may be called before the start has come round to it.
  if (!instance[BINDER]) for (const binder of running) if (!binder.started) binder.bindProducts();
  return instance[BINDER] ?? frozen.get(instance);
}

/** Ties one app's objects to that app's pipelines. */
export class MethodBinder {
  started = false;

  constructor(
    private readonly providers: AppProviders,
    /** Comes later under `forRootAsync`, whose factory may itself inject a provider with guarded methods. */
    public catalog?: PipelineCatalog,
  ) {
    running.add(this);
  }

  pipelineOf(method: GuardedMethod, instance: object): Pipeline | undefined {
    return this.catalog?.ofMethod(method, Object.getPrototypeOf(instance));
  }

  /** Nest injects nothing into what `useFactory` and `useValue` give, so those are bound from here. */
  bindProducts(): void {
    for (const instance of this.providers.products()) {
      if (guardedMethodsOf(Object.getPrototypeOf(instance)).length > 0) bind(instance, this);
    }
  }

  start(): void {
    this.bindProducts();
    this.started = true;
  }

  onApplicationShutdown(): void {
    running.delete(this);
  }
}
