import { Inject, Module } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { ManagementServer } from './management-server.js';

/** Opens the management port before any other hook of the app runs, and closes it after the last. */
@Module({})
export class ManagementPortModule {
  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(ManagementServer) private readonly server: ManagementServer,
  ) {
    // The module farthest from the root starts first and stops last.
    for (const module of modules.values()) {
      if (module.metatype === ManagementPortModule) module.distance = Infinity;
    }
  }

  onModuleInit(): Promise<void> {
    return this.server.open();
  }

  onApplicationShutdown(): Promise<void> {
    return this.server.close();
  }
}
