import { Inject, Module } from '@nestjs/common';
import { HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { ResilienceEvents } from '../events/resilience-events.js';
import { type Feature, provideClass, RESILIENCE_CONFIG } from '../nest/feature.js';
import { HookOrder } from '../nest/internals/hook-order.js';
import { PipelineCatalog } from '../registry/pipeline-catalog.js';
import { Shutdown } from './shutdown.js';
import { Startup } from './startup.js';

/** Knows when the app has started, and lets its work finish when it stops. */
export function lifecycleFeature(): Feature {
  return {
    imports: [StartsFirstModule, StartsLastModule],
    providers: [
      Startup,
      provideClass(HookOrder, ModulesContainer),
      provideClass(Shutdown, RESILIENCE_CONFIG, PipelineCatalog, HttpAdapterHost, ResilienceEvents),
    ],
    exports: [HookOrder, Startup, Shutdown],
  };
}

/** Which end of Nest's order stops first depends on its version, so each has one of these. */
abstract class StopsBeforeTheApp {
  protected constructor(private readonly shutdown: Shutdown) {}

  onModuleDestroy(): Promise<void> {
    return this.shutdown.drain();
  }

  onApplicationShutdown(): Promise<void> {
    return this.shutdown.passEndOfHooks();
  }
}

@Module({})
class StartsFirstModule extends StopsBeforeTheApp {
  constructor(
    @Inject(Shutdown) shutdown: Shutdown,
    @Inject(HookOrder) private readonly order: HookOrder,
    @Inject(Startup) private readonly startup: Startup,
  ) {
    super(shutdown);
    order.place(StartsFirstModule, 'first');
  }

  async onModuleInit(): Promise<void> {
    this.order.noteStart('first');
    for (const step of this.startup.firstSteps) await step();
  }
}

@Module({})
class StartsLastModule extends StopsBeforeTheApp {
  constructor(
    @Inject(Shutdown) shutdown: Shutdown,
    @Inject(HookOrder) private readonly order: HookOrder,
    @Inject(Startup) private readonly startup: Startup,
  ) {
    super(shutdown);
    order.place(StartsLastModule, 'last');
  }

  onModuleInit(): void {
    this.order.noteStart('last');
  }

  onApplicationBootstrap(): void {
    this.startup.finish();
  }
}
