// Nest runs lifecycle hooks in the order of the modules' distance from the root, and a global module's shutdown hooks
// come too late. So these two modules take the two ends of that order. Whichever stops second finds nothing to do.
import { Inject, Module } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { Shutdown } from './shutdown.js';
import { Startup } from './startup.js';

abstract class StopsBeforeTheApp {
  protected constructor(private readonly shutdown: Shutdown) {}

  /** The app's own hook may wait for a call that sleeps in a retry, or close what requests need. */
  onModuleDestroy(): Promise<void> {
    return this.shutdown.begin();
  }

  /** Work that began while the servers were closing still needs the app's pools. */
  onApplicationShutdown(): Promise<void> {
    return this.shutdown.awaitLateWork();
  }
}

/** Nest 10 stops the farthest module first. */
@Module({})
class FirstToStopOnNest10Module extends StopsBeforeTheApp {
  constructor(@Inject(ModulesContainer) modules: ModulesContainer, @Inject(Shutdown) shutdown: Shutdown) {
    super(shutdown);
    setDistance(modules, FirstToStopOnNest10Module, Infinity);
  }
}

/** From Nest 11, the nearest module stops first. In every version it starts last. */
@Module({ imports: [FirstToStopOnNest10Module] })
export class FirstToStopModule extends StopsBeforeTheApp {
  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(Shutdown) shutdown: Shutdown,
    @Inject(Startup) private readonly startup: Startup,
  ) {
    super(shutdown);
    setDistance(modules, FirstToStopModule, -1);
  }

  onApplicationBootstrap(): void {
    this.startup.finish();
  }
}

function setDistance(modules: ModulesContainer, moduleClass: object, distance: number): void {
  for (const module of modules.values()) {
    if (module.metatype === moduleClass) module.distance = distance;
  }
}
