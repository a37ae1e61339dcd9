import { Logger } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import type { Registry } from 'prom-client';
import { loadConfig, type LoadedConfig } from '../config/load-config.js';
import { Metrics, scrape } from '../metrics/metrics.js';
import { publishPolicyMetrics } from '../metrics/policy-metrics.js';
import { AppProviders } from '../nest/app-providers.js';
import { Binder } from '../nest/decorators/binder.js';
import { logEvent } from '../nest/event-log.js';
import { CircuitBreakerRegistry, ResilienceEvents, ResilienceRegistry } from '../nest/index.js';
import type { ResilienceModuleOptions as Options } from '../nest/module-options.js';
import { OpenRoutes } from '../nest/open-routes.js';
import { loadOptionalPeer } from '../nest/optional-peer.js';
import { PipelineCatalog } from '../nest/policies/pipeline-catalog.js';
import { PolicyCatalog } from '../nest/policies/policy-catalog.js';
import { PolicySettings } from '../nest/policies/policy-settings.js';
import { ErrorMappingInterceptor } from '../nest/routes/error-mapping.interceptor.js';
import { ProtectedRoutes } from '../nest/routes/protected-routes.js';
import { ConcurrencyLimitInterceptor, RetryInterceptor } from '../nest/routes/route.interceptors.js';
import { Shutdown } from '../nest/shutdown.js';
import { RESILIENCE_CONFIG as CONFIG, RESILIENCE_OPTIONS as OPTIONS } from '../nest/tokens.js';
import { type Feature, made } from './feature.js';
import { FirstToStopModule } from './first-to-stop.module.js';

/** What every app gets. `configFirst` holds back the providers that have guarded methods until the config is loaded. */
export function baseFeature({ configFirst }: { configFirst: boolean }): Feature {
  const providers = [
    OpenRoutes,
    ResilienceEvents,
    made(AppProviders, ModulesContainer),
    made(Binder, AppProviders, ...(configFirst ? [PipelineCatalog] : [])),
    made(CircuitBreakerRegistry, PipelineCatalog),
    made(Shutdown, CONFIG, PipelineCatalog, HttpAdapterHost),
    { provide: CONFIG, inject: [OPTIONS], useFactory: readConfig },
    { provide: PipelineCatalog, inject: [CONFIG, OPTIONS, ResilienceEvents, AppProviders], useFactory: createCatalog },
    { provide: ResilienceRegistry, inject: [PipelineCatalog, Binder], useFactory: createRegistry },
    { provide: ProtectedRoutes, inject: [CONFIG, PipelineCatalog, ApplicationConfig], useFactory: protectRoutes },
    { provide: Metrics, inject: [CONFIG, OPTIONS, PipelineCatalog, OpenRoutes], useFactory: createMetrics },
  ];
  const exported = [Binder, Shutdown, ResilienceEvents, ResilienceRegistry, CircuitBreakerRegistry];
  return { imports: [FirstToStopModule], providers, exports: exported };
}

function readConfig({ file, config }: Options): LoadedConfig {
  const loaded = loadConfig({ file, config });
  for (const warning of loaded.warnings) new Logger('Resilience').warn(warning);
  return loaded;
}

function createCatalog(config: LoadedConfig, { clock }: Options, events: ResilienceEvents, app: AppProviders): object {
  events.events$.subscribe(logEvent);
  const settings = new PolicySettings(config.settings, (key) => config.lookup(key) ?? app.configService()?.get(key));
  return new PipelineCatalog(new PolicyCatalog(settings, { clock, onEvent: events.publish }), () => app.prototypes());
}

function createRegistry(catalog: PipelineCatalog, binder: Binder): ResilienceRegistry {
  binder.catalog = catalog;
  return new ResilienceRegistry(catalog);
}

// `APP_INTERCEPTOR` would put all three on every request of every app, whatever its config says.
function protectRoutes({ settings }: LoadedConfig, catalog: PipelineCatalog, app: ApplicationConfig): ProtectedRoutes {
  const routes = new ProtectedRoutes(settings.routes, catalog);
  if (settings.mapErrors) app.addGlobalInterceptor(new ErrorMappingInterceptor());
  if (routes.uses('retry')) app.addGlobalInterceptor(new RetryInterceptor(routes));
  if (routes.uses('concurrencyLimit')) app.addGlobalInterceptor(new ConcurrencyLimitInterceptor(routes));
  return routes;
}

async function createMetrics(
  config: LoadedConfig,
  options: Options,
  catalog: PipelineCatalog,
  routes: OpenRoutes,
): Promise<Metrics> {
  const { serviceName } = config.settings;
  const { enabled, path } = config.settings.metrics;
  if (!enabled) return new Metrics(undefined, serviceName);
  const prom = await loadOptionalPeer('resilience.metrics', 'prom-client', () => import('prom-client'));
  const registry = (options.registry as Registry | undefined) ?? new prom.Registry();
  const metrics = new Metrics(registry, serviceName);
  publishPolicyMetrics(metrics, catalog);
  if (path !== false) routes.get('metrics.path', path, () => scrape(registry, prom.register));
  return metrics;
}
