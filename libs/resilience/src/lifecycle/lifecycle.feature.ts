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
  const order = (modules: ModulesContainer): HookOrder => new HookOrder(modules, StartsFirstModule, StartsLastModule);
  const providers = [
    Startup,
    { provide: HookOrder, inject: [ModulesContainer], useFactory: order },
    provideClass(Shutdown, RESILIENCE_CONFIG, PipelineCatalog, HttpAdapterHost, ResilienceEvents),
  ];
  return { imports: [StartsFirstModule, StartsLastModule], providers, exports: [HookOrder, Startup, Shutdown] };
}

/** The module that starts first stops first on Nest 10, and last from Nest 11. So both ends have the same stop. */
class EndOfHooks {
  constructor(
    @Inject(HookOrder) protected readonly order: HookOrder,
    @Inject(Startup) protected readonly startup: Startup,
    @Inject(Shutdown) private readonly shutdown: Shutdown,
  ) {}

  onModuleDestroy(): Promise<void> {
    return this.shutdown.drain();
  }

  onApplicationShutdown(): Promise<void> {
    return this.shutdown.passEndOfHooks();
  }
}

@Module({})
class StartsFirstModule extends EndOfHooks {
  async onModuleInit(): Promise<void> {
    this.order.noteStart(StartsFirstModule);
    for (const step of this.startup.firstSteps) await step();
  }
}

@Module({})
class StartsLastModule extends EndOfHooks {
  onModuleInit(): void {
    this.order.noteStart(StartsLastModule);
  }

  onApplicationBootstrap(): void {
    this.startup.finish();
  }
}
