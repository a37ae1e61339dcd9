import { Logger } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { loadConfig, type LoadedConfig } from '../config/load-config.js';
import type { Tracer } from '../core/engine/tracer.js';
import { classifierList } from '../core/failure/classifier.js';
import { readOptions } from '../core/options/read-options.js';
import { AppProviders } from '../nest/app-providers.js';
import { BoundedLog } from '../nest/bounded-log.js';
import { Binder } from '../nest/decorators/binder.js';
import { CircuitBreakerRegistry, ResilienceEvents, ResilienceRegistry } from '../nest/index.js';
import type { ResilienceModuleOptions as Options } from '../nest/module-options.js';
import { PipelineCatalog } from '../nest/policies/pipeline-catalog.js';
import { PolicyCatalog } from '../nest/policies/policy-catalog.js';
import { PolicySettings } from '../nest/policies/policy-settings.js';
import { ErrorMappingInterceptor } from '../nest/routes/error-mapping.interceptor.js';
import { ProtectedRoutes } from '../nest/routes/protected-routes.js';
import { ConcurrencyLimitInterceptor, RetryInterceptor } from '../nest/routes/route.interceptors.js';
import { Shutdown } from '../nest/shutdown.js';
import { Startup } from '../nest/startup.js';
import {
  RESILIENCE_CONFIG as CONFIG,
  RESILIENCE_OPTIONS as OPTIONS,
  RESILIENCE_TRACER as TRACER,
} from '../nest/tokens.js';
import { type Feature, made } from './feature.js';
import { FirstToStopModule } from './first-to-stop.module.js';

/** What every app gets. `configFirst` holds back the providers that have guarded methods until the config is loaded. */
export function baseFeature({ configFirst }: { configFirst: boolean }): Feature {
  const providers = [
    Startup,
    ResilienceEvents,
    made(AppProviders, ModulesContainer),
    made(Binder, AppProviders, ...(configFirst ? [PipelineCatalog] : [])),
    made(CircuitBreakerRegistry, PipelineCatalog),
    made(Shutdown, CONFIG, PipelineCatalog, HttpAdapterHost),
    { provide: CONFIG, inject: [OPTIONS], useFactory: readConfig },
    { provide: BoundedLog, inject: [CONFIG, OPTIONS, ResilienceEvents], useFactory: createLog },
    {
      provide: PolicyCatalog,
      inject: [CONFIG, OPTIONS, ResilienceEvents, AppProviders, TRACER],
      useFactory: createPolicies,
    },
    { provide: PipelineCatalog, inject: [PolicyCatalog, AppProviders, BoundedLog], useFactory: createPipelines },
    { provide: ResilienceRegistry, inject: [PipelineCatalog, Binder], useFactory: createRegistry },
    { provide: ProtectedRoutes, inject: [CONFIG, PipelineCatalog, ApplicationConfig], useFactory: protectRoutes },
  ];
  const exported = [Binder, Startup, Shutdown, ResilienceEvents, ResilienceRegistry, CircuitBreakerRegistry];
  return { imports: [FirstToStopModule], providers, exports: exported };
}

function readConfig({ file, defaults, config }: Options): LoadedConfig {
  const loaded = loadConfig({ file, defaults, config });
  for (const warning of loaded.warnings) new Logger('Resilience').warn(warning);
  return loaded;
}

function createLog({ settings }: LoadedConfig, { clock }: Options, { events$ }: ResilienceEvents): BoundedLog {
  const log = new BoundedLog(clock, { withFields: settings.tracing.enabled });
  events$.subscribe((event) => {
    const line = 'toLogLine' in event ? event.toLogLine() : undefined;
    if (line) log.write(line);
  });
  return log;
}

function createPolicies(
  config: LoadedConfig,
  options: Options,
  events: ResilienceEvents,
  app: AppProviders,
  tracer: Tracer | undefined,
): PolicyCatalog {
  const { clock } = options;
  const { classifiers } = readOptions(
    'ResilienceModule',
    { classifiers: classifierList },
    { classifiers: options.classifiers },
  );
  const settings = new PolicySettings(config.settings, (key) => config.lookup(key) ?? app.configService()?.get(key));
  return new PolicyCatalog(settings, { clock, classifiers, onEvent: events.publish }, tracer);
}

function createPipelines(policies: PolicyCatalog, app: AppProviders): PipelineCatalog {
  return new PipelineCatalog(policies, () => app.prototypes());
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
