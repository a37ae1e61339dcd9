import { ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { Shutdown } from '../lifecycle/shutdown.js';
import { type Feature, RESILIENCE_CONFIG } from '../nest/feature.js';
import { AppProviders } from '../nest/internals/app-providers.js';
import { findMessageHandlers } from '../nest/internals/message-handlers.js';

export const TRANSPORTS = Symbol('Transports');

/** Joins an app's message handlers and GraphQL resolvers to its shutdown, and maps their policies' errors. */
export function transportsFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, ModulesContainer, AppProviders, Shutdown];
  return { providers: [{ provide: TRANSPORTS, inject, useFactory: attachTransports }] };
}

async function attachTransports(
  { settings: { mapErrors } }: LoadedConfig,
  modules: ModulesContainer,
  providers: AppProviders,
  shutdown: Shutdown,
): Promise<object | undefined> {
  const handlers = findMessageHandlers(modules);
  if (handlers.length === 0 && providers.graphqlSchemaHosts().length === 0) return undefined;
  const { watchHandlers } = await import('./watch-handlers.js');
  const { mapErrorsOf } = await import('./reply.interceptor.js');
  const { wrapResolvers } = await import('./graphql-resolvers.js');

  // Now, since `connectMicroservice` binds the handlers before any lifecycle hook.
  const unwatch = watchHandlers(handlers, shutdown.handlers);
  if (mapErrors) await mapErrorsOf(handlers, shutdown);
  return {
    onApplicationBootstrap: () => wrapResolvers(providers.graphqlSchemaHosts(), shutdown.handlers, mapErrors),
    onApplicationShutdown: unwatch,
  };
}
