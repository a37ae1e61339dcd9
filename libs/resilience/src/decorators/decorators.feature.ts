import { ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import type { SharedTokens } from '../core/engine/shared-tokens.js';
import type { Tracer } from '../core/engine/tracer.js';
import { classifierList, type Classifiers } from '../core/failure/classifier.js';
import { readOptions } from '../core/options/read-options.js';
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
import { RESILIENCE_CONFIG, RESILIENCE_OPTIONS, RESILIENCE_SHARED_TOKENS, RESILIENCE_TRACER } from '../nest/tokens.js';
import { type Feature, provideClass } from '../nest/feature.js';

export interface StartOrder {
  /** Holds back the providers that have guarded methods until the config is loaded. */
  readonly configFirst: boolean;
}

/** The app's policies, and what ties its guarded methods to them. */
export function decoratorsFeature({ configFirst }: StartOrder): Feature {
  checkRxjs();

  // Each provider that has guarded methods injects the binder, and so waits for what the binder injects.
  const binder = configFirst ? provideClass(Binder, AppProviders, PipelineCatalog) : provideClass(Binder, AppProviders);
  const providers = [
    binder,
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
    { provide: PipelineCatalog, inject: [PolicyCatalog, AppProviders, BoundedLog], useFactory: createPipelines },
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
  return new PolicyCatalog(settingsOfApp(config, app), common, { tracer, sharedTokens });
}

function checkedClassifiers({ classifiers }: ResilienceModuleOptions): Classifiers | undefined {
  return readOptions('ResilienceModule', { classifiers: classifierList }, { classifiers }).classifiers;
}

function createPipelines(policies: PolicyCatalog, app: AppProviders): PipelineCatalog {
  return new PipelineCatalog(policies, () => app.prototypes());
}

function createRegistry(catalog: PipelineCatalog, binder: Binder, reloader: ConfigReloader): ResilienceRegistry {
  binder.catalog = catalog;
  return new ResilienceRegistry(catalog, reloader);
}
