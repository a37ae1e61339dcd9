import { Inject, Module } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { Shutdown } from '../nest/shutdown.js';
import { Startup } from '../nest/startup.js';

/** Nest calls a global module's shutdown hooks after all of the app's. This module's come before them. */
@Module({})
export class FirstToStopModule {
  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(Startup) private readonly startup: Startup,
    @Inject(Shutdown) private readonly shutdown: Shutdown,
  ) {
    // Modules stop in the order of their distance from the root.
    for (const module of modules.values()) if (module.metatype === FirstToStopModule) module.distance = -1;
  }

  /** The module that stops first starts last. */
  onApplicationBootstrap(): void {
    this.startup.finish();
  }

  /** The app's own hook may wait for a call that sleeps in a retry, or close what requests need. */
  onModuleDestroy(): void {
    this.shutdown.begin();
  }

  /** Calls that began while the servers were closing still need the app's pools. */
  onApplicationShutdown(): Promise<void> {
    return this.shutdown.awaitCalls();
  }
}
