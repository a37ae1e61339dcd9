import { ApplicationConfig, HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import type { Incoming } from '../core/engine/caller.js';
import { Metrics } from '../metrics/metrics.js';
import { type Feature, RESILIENCE_CONFIG } from '../nest/feature.js';
import { findMessageHandlers, interceptHandler } from '../nest/internals/message-handlers.js';
import { ProtectedRoutes } from '../routes/protected-routes.js';
import { TRANSPORTS } from '../transports/transports.feature.js';
import type { HttpCallers } from './http-callers.js';

/** The app's `HttpCallers`, or undefined while propagation is off. */
export const PROPAGATION = Symbol('Propagation');

/** Deadlines, hang-ups and "do not retry", from one service to the next. */
export function propagationFeature(): Feature {
  const needs = [RESILIENCE_CONFIG, ApplicationConfig, HttpAdapterHost, ModulesContainer, ProtectedRoutes, Metrics];
  // After the transports, so that our interceptor goes outside theirs.
  return { providers: [{ provide: PROPAGATION, inject: [...needs, TRANSPORTS], useFactory: followCallers }] };
}

async function followCallers(
  { settings }: LoadedConfig,
  config: ApplicationConfig,
  adapterHost: HttpAdapterHost,
  modules: ModulesContainer,
  routes: ProtectedRoutes,
  metrics: Metrics,
): Promise<HttpCallers | undefined> {
  if (!settings.propagation.enabled) return undefined;
  const count = countDrops(metrics);

  // Now, since `connectMicroservice` binds the handlers before any lifecycle hook.
  const handlers = findMessageHandlers(modules).filter(({ kind }) => kind === 'request');
  if (handlers.length > 0) {
    const { GrpcCallers } = await import('./grpc-callers.js');
    const interceptor = new GrpcCallers({ config, count });
    for (const handler of handlers) interceptHandler(handler, interceptor);
  }
  const { HttpCallers } = await import('./http-callers.js');
  return new HttpCallers(adapterHost, routes, count);
}

function countDrops(metrics: Metrics): Incoming['count'] {
  const help = 'Work that was not done, because the deadline of its request had passed or its caller had hung up.';
  const kinds = ['request', 'attempt', 'retry', 'hedge'];
  const series = kinds.flatMap((work) => ['deadline', 'hang-up'].map((reason) => ({ work, reason, count: 0 })));
  metrics.counter('resilience_propagation_dropped_total', help, ['work', 'reason'], () =>
    series.map(({ count, ...labels }) => [labels, count]),
  );
  return (work, reason) => series.find((one) => one.work === work && one.reason === reason)!.count++;
}
