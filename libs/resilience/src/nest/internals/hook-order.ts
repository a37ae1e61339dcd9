// Nest runs lifecycle hooks in the order of the modules' distance from the root, and documents no way to run one before
// or after all of the app's.
import type { AbstractHttpAdapter, ModulesContainer } from '@nestjs/core';
import { assertNest } from './assert-nest.js';

/** Puts two modules at the ends of the order in which Nest starts them. Each calls `noteStart` as it starts. */
export class HookOrder {
  private readonly expected: object[];
  /** A set, since a start that has failed may be tried again. */
  private readonly started = new Set<object>();

  constructor(modules: ModulesContainer, first: object, last: object) {
    // This provider's own module is left where Nest put it.
    this.expected = [first, HookOrder, last];
    for (const module of modules.values()) {
      if (module.metatype === first) module.distance = Infinity;
      if (module.metatype === last) module.distance = -1;
    }
  }

  noteStart(type: object): void {
    this.started.add(type);
    const isInTurn = [...this.started].every((started, turn) => started === this.expected[turn]);
    assertNest(isInTurn, "a module's distance sets the order of its hooks");
  }

  onModuleInit(): void {
    this.noteStart(HookOrder);
  }
}

/** Under `return503OnClosing`, Nest refuses requests from this call on, which it makes before any hook. */
export function skipBeforeClose(adapter: AbstractHttpAdapter): void {
  if ('beforeClose' in adapter) adapter.beforeClose = () => undefined;
}
