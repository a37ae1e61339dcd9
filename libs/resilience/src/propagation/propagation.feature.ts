import { ApplicationConfig, HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { Metrics } from '../metrics/metrics.js';
import { type Feature, RESILIENCE_CONFIG } from '../nest/feature.js';
import { ProtectedRoutes } from '../routes/protected-routes.js';
import { TRANSPORTS } from '../transports/transports.feature.js';
import type { Propagation } from './propagation.js';

export const PROPAGATION = Symbol('Propagation');

/** Deadlines, hang-ups and "do not retry", from one service to the next. */
export function propagationFeature(): Feature {
  const needs = [RESILIENCE_CONFIG, ApplicationConfig, HttpAdapterHost, ModulesContainer, ProtectedRoutes, Metrics];
  // After the transports, so that our interceptor goes outside theirs.
  return { providers: [{ provide: PROPAGATION, inject: [...needs, TRANSPORTS], useFactory: createPropagation }] };
}

async function createPropagation(
  ...dependencies: ConstructorParameters<typeof Propagation>
): Promise<Propagation | undefined> {
  const [{ settings }] = dependencies;
  if (!settings.propagation.enabled) return undefined;

  const { Propagation } = await import('./propagation.js');
  const propagation = new Propagation(...dependencies);
  await propagation.attachToGrpc();
  return propagation;
}
