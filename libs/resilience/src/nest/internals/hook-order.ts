// Nest runs lifecycle hooks in the order of the modules' distance from the root, and documents no way to run one before
// or after all of the app's.
import type { AbstractHttpAdapter, ModulesContainer } from '@nestjs/core';
import { assertNest } from './assert-nest.js';

/** The module that starts first stops first on Nest 10, and last from Nest 11. */
type Place = 'first' | 'last';

/** Puts modules at the two ends of the order in which Nest starts them. */
export class HookOrder {
  private readonly started = new Set<Place | 'between'>();

  constructor(private readonly modules: ModulesContainer) {}

  /** Call it from the module's constructor, and `noteStart` from its `onModuleInit`. */
  place(moduleClass: object, place: Place): void {
    for (const module of this.modules.values()) {
      if (module.metatype === moduleClass) module.distance = place === 'first' ? Infinity : -1;
    }
  }

  noteStart(place: Place): void {
    this.started.add(place);
    if (place !== 'last') return;
    assertNest([...this.started].join() === 'first,between,last', "a module's distance sets the order of its hooks");
  }

  /** This provider's own module is left where Nest put it. */
  onModuleInit(): void {
    this.started.add('between');
  }
}

/** Under `return503OnClosing`, Nest refuses requests from this call on, which it makes before any hook. */
export function skipBeforeClose(adapter: AbstractHttpAdapter): void {
  if ('beforeClose' in adapter) adapter.beforeClose = () => undefined;
}
