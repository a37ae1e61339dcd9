import { ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { Shutdown } from '../lifecycle/shutdown.js';
import { type Feature, RESILIENCE_CONFIG } from '../nest/feature.js';
import { AppProviders } from '../nest/internals/app-providers.js';
import { findMessageHandlers } from '../nest/internals/message-handlers.js';
import type { AppTransports } from './app-transports.js';

export const TRANSPORTS = Symbol('Transports');

/** Microservices, WebSockets and GraphQL, in an app that has any. */
export function transportsFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, ModulesContainer, AppProviders, Shutdown];
  return { providers: [{ provide: TRANSPORTS, inject, useFactory: attachTransports }] };
}

async function attachTransports(
  { settings }: LoadedConfig,
  modules: ModulesContainer,
  providers: AppProviders,
  shutdown: Shutdown,
): Promise<AppTransports | undefined> {
  const handlers = findMessageHandlers(modules);
  if (handlers.length === 0 && providers.graphqlSchemaHosts().length === 0) return undefined;

  const { AppTransports } = await import('./app-transports.js');
  const transports = new AppTransports(providers, shutdown, settings.mapErrors);
  await transports.attachTo(handlers);
  return transports;
}
