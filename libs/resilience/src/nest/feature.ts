import type { DynamicModule, InjectionToken, Provider } from '@nestjs/common';

/** What was given to `forRoot`: a `ResilienceModuleOptions`. */
export const RESILIENCE_OPTIONS = Symbol('ResilienceOptions');
/** The files and the environment, resolved: a `LoadedConfig`. */
export const RESILIENCE_CONFIG = Symbol('ResilienceConfig');
/** A `Tracer`, or undefined while tracing is off. */
export const RESILIENCE_TRACER = Symbol('ResilienceTracer');
/** The app's `SharedTokens`. */
export const RESILIENCE_SHARED_TOKENS = Symbol('ResilienceSharedTokens');

/** What one feature adds to the module. Its providers do nothing until the config turns it on. */
export type Feature = Pick<DynamicModule, 'imports' | 'providers' | 'exports'>;

/** Provides a class that has no decorators, constructed with these providers. */
export function provideClass(type: new (...dependencies: never[]) => object, ...inject: InjectionToken[]): Provider {
  return { provide: type, inject, useFactory: (...dependencies: never[]) => new type(...dependencies) };
}
