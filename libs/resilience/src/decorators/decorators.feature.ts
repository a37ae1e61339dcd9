import { ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { isSameName } from '../config/spelling.js';
import type { SharedTokens } from '../core/engine/shared-tokens.js';
import type { Tracer } from '../core/engine/tracer.js';
import { classifierList, type Classifiers } from '../core/failure/classifier.js';
import { readOptions } from '../core/options/read-options.js';
import { optionsKnownBeforeStart } from '../nest/config.feature.js';
import { Chaos } from '../core/policies/chaos/chaos.js';
import { AppProviders } from '../nest/internals/app-providers.js';
import { BoundedLog } from '../events/bounded-log.js';
import { Binder } from './binder.js';
import { checkRxjs } from './internals/live-observable.js';
import { ResilienceEvents } from '../events/resilience-events.js';
import { CircuitBreakerRegistry, ResilienceRegistry } from '../registry/registries.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { ConfigReloader } from '../registry/config-reloader.js';
import { PipelineCatalog } from '../registry/pipeline-catalog.js';
import { PolicyCatalog } from '../registry/policy-catalog.js';
import { settingsOfApp } from '../registry/policy-settings.js';
import {
  type Feature,
  provideClass,
  RESILIENCE_CONFIG,
  RESILIENCE_OPTIONS,
  RESILIENCE_SHARED_TOKENS,
  RESILIENCE_TRACER,
} from '../nest/feature.js';

/** Resolves once the config is loaded and the pipelines can be built. */
class CatalogArrival {
  resolve!: (catalog: PipelineCatalog) => void;
  readonly catalog = new Promise<PipelineCatalog>((resolve) => (this.resolve = resolve));
}

/** The app's policies, and what ties its guarded methods to them. */
export function decoratorsFeature(): Feature {
  checkRxjs();

  const providers = [
    CatalogArrival,
    { provide: Binder, inject: [AppProviders, ModulesContainer, CatalogArrival], useFactory: createBinder },
    provideClass(AppProviders, ModulesContainer),
    provideClass(CircuitBreakerRegistry, PipelineCatalog),
    {
      provide: PolicyCatalog,
      inject: [
        RESILIENCE_CONFIG,
        RESILIENCE_OPTIONS,
        ResilienceEvents,
        AppProviders,
        RESILIENCE_TRACER,
        RESILIENCE_SHARED_TOKENS,
      ],
      useFactory: createPolicies,
    },
    // The log is injected so that it listens before the first call.
    {
      provide: PipelineCatalog,
      inject: [PolicyCatalog, AppProviders, CatalogArrival, BoundedLog],
      useFactory: createPipelines,
    },
    { provide: ResilienceRegistry, inject: [PipelineCatalog, Binder, ConfigReloader], useFactory: createRegistry },
  ];
  return { providers, exports: [Binder, ResilienceRegistry, CircuitBreakerRegistry] };
}

function createPolicies(
  config: LoadedConfig,
  options: ResilienceModuleOptions,
  events: ResilienceEvents,
  app: AppProviders,
  tracer: Tracer | undefined,
  sharedTokens: SharedTokens,
): PolicyCatalog {
  const common = { clock: options.clock, classifiers: checkedClassifiers(options), onEvent: events.publish };
  const chaos = new Chaos(config.settings.chaos, { isSameName, clock: options.clock });
  return new PolicyCatalog(settingsOfApp(config, app), common, { tracer, sharedTokens, chaos });
}

function checkedClassifiers({ classifiers }: ResilienceModuleOptions): Classifiers | undefined {
  return readOptions('ResilienceModule', { classifiers: classifierList }, { classifiers }).classifiers;
}

function createPipelines(policies: PolicyCatalog, app: AppProviders, arrival: CatalogArrival): PipelineCatalog {
  const catalog = new PipelineCatalog(policies, () => app.prototypes());
  arrival.resolve(catalog);
  return catalog;
}

/** Each provider that has guarded methods injects the binder, and so waits for whatever this waits for. */
async function createBinder(app: AppProviders, modules: ModulesContainer, arrival: CatalogArrival): Promise<Binder> {
  // A factory of options may inject such a provider, which then cannot wait for the config.
  const canWait = optionsKnownBeforeStart(modules) !== undefined;
  return new Binder(app, canWait ? await arrival.catalog : undefined);
}

function createRegistry(catalog: PipelineCatalog, binder: Binder, reloader: ConfigReloader): ResilienceRegistry {
  binder.catalog = catalog;
  return new ResilienceRegistry(catalog, reloader);
}
