import { HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { CallTracker } from '../core/call/call-tracker.js';
import type { Clock } from '../core/index.js';
import { AppProviders } from '../nest/app-providers.js';
import { MethodBinder } from '../nest/decorators/method-binder.js';
import { logEvent } from '../nest/event-log.js';
import { PipelineCatalog } from '../nest/policies/pipeline-catalog.js';
import { PolicyCatalog } from '../nest/policies/policy-catalog.js';
import { PolicySettings } from '../nest/policies/policy-settings.js';
import { CircuitBreakerRegistry, ResilienceRegistry } from '../nest/policies/registries.js';
import { ResilienceEvents } from '../nest/resilience-events.js';
import { Shutdown } from '../nest/shutdown.js';
import { RESILIENCE_CLOCK, RESILIENCE_CONFIG } from '../nest/tokens.js';
import { type Feature, made } from './feature.js';

/** `configFirst` holds back the providers that have guarded methods until the config is loaded. */
export function policiesFeature({ configFirst }: { configFirst: boolean }): Feature {
  return {
    providers: [
      CallTracker,
      ResilienceEvents,
      made(AppProviders, ModulesContainer),
      made(MethodBinder, AppProviders, ...(configFirst ? [PipelineCatalog] : [])),
      {
        provide: PipelineCatalog,
        inject: [RESILIENCE_CONFIG, RESILIENCE_CLOCK, ResilienceEvents, AppProviders, CallTracker],
        useFactory: createCatalog,
      },
      {
        provide: ResilienceRegistry,
        inject: [PipelineCatalog, MethodBinder],
        useFactory: (catalog: PipelineCatalog, binder: MethodBinder) => {
          binder.catalog = catalog;
          return new ResilienceRegistry(catalog);
        },
      },
      made(CircuitBreakerRegistry, PipelineCatalog),
      {
        provide: Shutdown,
        inject: [RESILIENCE_CONFIG, CallTracker, HttpAdapterHost],
        useFactory: ({ settings }: LoadedConfig, calls: CallTracker, host: HttpAdapterHost) =>
          new Shutdown(settings.shutdown, calls, host),
      },
    ],
    exports: [MethodBinder, ResilienceEvents, ResilienceRegistry, CircuitBreakerRegistry],
  };
}

function createCatalog(
  config: LoadedConfig,
  clock: Clock,
  events: ResilienceEvents,
  providers: AppProviders,
  calls: CallTracker,
): PipelineCatalog {
  events.events$.subscribe(logEvent);
  const common = { clock, onEvent: events.publish };
  const lookup = (key: string): unknown => config.lookup(key) ?? providers.configService()?.get(key);
  const policies = new PolicyCatalog(new PolicySettings(config.settings, lookup), common);
  return new PipelineCatalog(policies, () => providers.prototypes(), common, calls);
}
