import { ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { Shutdown } from '../lifecycle/shutdown.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import { AppTransports } from './app-transports.js';
import type { Feature } from '../nest/feature.js';

/** Microservices, WebSockets and GraphQL. It does nothing in an app that has no such handler. */
export function transportsFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, ModulesContainer, Shutdown];
  return { providers: [{ provide: AppTransports, inject, useFactory: attachTransports }] };
}

async function attachTransports(
  { settings }: LoadedConfig,
  modules: ModulesContainer,
  shutdown: Shutdown,
): Promise<AppTransports> {
  const transports = new AppTransports(modules, shutdown, settings.mapErrors);
  await transports.attachToHandlers();
  return transports;
}
