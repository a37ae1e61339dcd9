import type { Registry } from 'prom-client';
import type { LoadedConfig } from '../config/load-config.js';
import { Metrics } from './metrics.js';
import { publishPolicyMetrics } from './policy-metrics.js';
import { Scraper } from './scraper.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { OpenRoutes } from '../management/open-routes.js';
import { checkPackages, requirePackage } from '../packages/optional-packages.js';
import { PipelineCatalog } from '../registry/pipeline-catalog.js';
import { type Feature, RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/feature.js';

export function metricsFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, RESILIENCE_OPTIONS, PipelineCatalog, OpenRoutes];
  return { providers: [{ provide: Metrics, inject, useFactory: createMetrics }] };
}

function createMetrics(
  config: LoadedConfig,
  options: ResilienceModuleOptions,
  catalog: PipelineCatalog,
  routes: OpenRoutes,
): Metrics {
  const { serviceName } = config.settings;
  const { enabled, path, timeout } = config.settings.metrics;
  if (!enabled) return new Metrics(undefined, serviceName);

  checkPackages('resilience.metrics', ['prom-client']);
  const promClient = requirePackage('prom-client');
  const registry = (options.registry as Registry | undefined) ?? new promClient.Registry();
  const metrics = new Metrics(registry, serviceName);
  publishPolicyMetrics(metrics, catalog);

  if (path !== false) {
    const scraper = new Scraper([promClient.register, registry], metrics, timeout);
    routes.get('metrics.path', path, () => scraper.scrape());
  }
  return metrics;
}
