import { Inject, Module } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { JobScheduler } from '../jobs/api/job-scheduler.js';

/** Nest has no hook for the end of the start, and calls a global module's hooks first. This module's come last. */
@Module({})
export class LastToStartModule {
  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(JobScheduler) private readonly jobs: { onApplicationStarted?(): void },
  ) {
    // The module furthest from the root starts first.
    for (const module of modules.values()) {
      if (module.metatype === LastToStartModule) module.distance = -1;
    }
  }

  onApplicationBootstrap(): void {
    // Only a scheduler with a store has a worker to start.
    this.jobs.onApplicationStarted?.();
  }
}
