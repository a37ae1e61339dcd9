import type { DynamicModule, InjectionToken, Provider } from '@nestjs/common';

/** What one feature adds to the module. Its providers do nothing until the config turns it on. */
export type Feature = Pick<DynamicModule, 'imports' | 'providers' | 'exports'>;

/** Provides a class that has no decorators, constructed with these providers. */
export function provideClass(type: new (...dependencies: never[]) => object, ...inject: InjectionToken[]): Provider {
  return { provide: type, inject, useFactory: (...dependencies: never[]) => new type(...dependencies) };
}
