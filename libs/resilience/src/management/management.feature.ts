import { Inject, Module } from '@nestjs/common';
import type { LoadedConfig } from '../config/load-config.js';
import { type Feature, provideClass } from '../nest/feature.js';
import { HookOrder } from '../nest/internals/hook-order.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import type { ManagementServer } from './management-server.js';
import { OpenRoutes } from './open-routes.js';

const MANAGEMENT_SERVER = Symbol('ManagementServer');

/** The library's own routes, on the app's port or on `management.port`. */
export function managementFeature(): Feature {
  return {
    imports: [ManagementPortModule],
    providers: [
      provideClass(OpenRoutes, RESILIENCE_CONFIG),
      { provide: MANAGEMENT_SERVER, inject: [RESILIENCE_CONFIG, OpenRoutes], useFactory: createServer },
    ],
    exports: [MANAGEMENT_SERVER],
  };
}

async function createServer({ settings }: LoadedConfig, routes: OpenRoutes): Promise<ManagementServer | undefined> {
  const { port, host } = settings.management;
  if (port === false) return undefined;

  const { ManagementServer } = await import('./management-server.js');
  return new ManagementServer(routes, port, host);
}

/** Opens the management port before any hook of the app's runs. */
@Module({})
class ManagementPortModule {
  constructor(
    @Inject(HookOrder) order: HookOrder,
    @Inject(MANAGEMENT_SERVER) private readonly server: ManagementServer | undefined,
  ) {
    order.place(ManagementPortModule, 'first');
  }

  async onModuleInit(): Promise<void> {
    await this.server?.open();
  }

  async onApplicationShutdown(): Promise<void> {
    await this.server?.close();
  }
}
