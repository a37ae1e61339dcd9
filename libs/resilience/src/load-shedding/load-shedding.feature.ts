import { HttpAdapterHost } from '@nestjs/core';
import type { LoadShedding } from './load-shedding.js';
import { Metrics } from '../metrics/metrics.js';
import { BoundedLog } from '../events/bounded-log.js';
import { OpenRoutes } from '../management/open-routes.js';
import { Shutdown } from '../lifecycle/shutdown.js';
import { type Feature, RESILIENCE_CONFIG } from '../nest/feature.js';

const LOAD_SHEDDING = Symbol('LoadShedding');

export function loadSheddingFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, HttpAdapterHost, OpenRoutes, Shutdown, Metrics, BoundedLog];
  return { providers: [{ provide: LOAD_SHEDDING, inject, useFactory: createLoadShedding }] };
}

async function createLoadShedding(
  ...dependencies: ConstructorParameters<typeof LoadShedding>
): Promise<LoadShedding | undefined> {
  const [{ settings }] = dependencies;
  if (!settings.loadShedding.enabled) return undefined;

  const { LoadShedding } = await import('./load-shedding.js');
  return new LoadShedding(...dependencies);
}
