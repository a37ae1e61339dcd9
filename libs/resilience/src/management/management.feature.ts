import type { LoadedConfig } from '../config/load-config.js';
import { Shutdown } from '../lifecycle/shutdown.js';
import { Startup } from '../lifecycle/startup.js';
import { type Feature, provideClass, RESILIENCE_CONFIG } from '../nest/feature.js';
import { OpenRoutes } from './open-routes.js';

const MANAGEMENT_PORT = Symbol('ManagementPort');

/** The library's own routes, on the app's port or on `management.port`. */
export function managementFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, OpenRoutes, Startup, Shutdown];
  return {
    providers: [
      provideClass(OpenRoutes, RESILIENCE_CONFIG),
      { provide: MANAGEMENT_PORT, inject, useFactory: servePort },
    ],
  };
}

/** The probes answer for as long as any hook of the app's runs. */
async function servePort(
  { settings }: LoadedConfig,
  routes: OpenRoutes,
  startup: Startup,
  shutdown: Shutdown,
): Promise<void> {
  const { port, host } = settings.management;
  if (port === false) return;

  const { ManagementServer } = await import('./management-server.js');
  const server = new ManagementServer(routes, port, host);
  startup.firstSteps.push(() => server.open());
  shutdown.lastSteps.push(() => server.close());
}
