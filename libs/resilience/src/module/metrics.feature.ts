import type { Registry } from 'prom-client';
import type { LoadedConfig } from '../config/load-config.js';
import { Metrics } from '../metrics/metrics.js';
import { publishPolicyMetrics } from '../metrics/policy-metrics.js';
import { scrape } from '../metrics/scrape.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { OpenRoutes } from '../nest/open-routes.js';
import { loadOptionalPeer } from '../nest/optional-peer.js';
import { PipelineCatalog } from '../nest/policies/pipeline-catalog.js';
import { RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/tokens.js';
import type { Feature } from './feature.js';

export function metricsFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, RESILIENCE_OPTIONS, PipelineCatalog, OpenRoutes];
  return { providers: [{ provide: Metrics, inject, useFactory: createMetrics }] };
}

async function createMetrics(
  { settings }: LoadedConfig,
  options: ResilienceModuleOptions,
  catalog: PipelineCatalog,
  routes: OpenRoutes,
): Promise<Metrics> {
  const { enabled, path } = settings.metrics;
  if (!enabled) return new Metrics(undefined, settings.serviceName);
  const prom = await loadOptionalPeer('resilience.metrics', 'prom-client', () => import('prom-client'));
  const registry = (options.registry as Registry | undefined) ?? new prom.Registry();
  const metrics = new Metrics(registry, settings.serviceName);
  publishPolicyMetrics(metrics, catalog);
  if (path !== false) routes.get('metrics.path', path, () => scrape(registry, prom.register));
  return metrics;
}
