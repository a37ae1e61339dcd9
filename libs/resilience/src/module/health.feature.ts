import { LazyModuleLoader } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { HealthRoutes } from '../health/health-routes.js';
import {
  CircuitBreakerHealthIndicator,
  type HealthResult,
  ReadinessChecks,
  ShutdownHealthIndicator,
  WarmupHealthIndicator,
} from '../health/index.js';
import { CircuitBreakerRegistry } from '../nest/policies/registries.js';
import { OpenRoutes } from '../nest/open-routes.js';
import { Shutdown } from '../nest/shutdown.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import { WarmupService } from '../warmup/warmup.service.js';
import { type Feature, made } from './feature.js';

const INDICATORS = [WarmupHealthIndicator, ShutdownHealthIndicator, CircuitBreakerHealthIndicator];

export function healthFeature(): Feature {
  return {
    providers: [
      made(ReadinessChecks),
      made(WarmupHealthIndicator, WarmupService),
      made(ShutdownHealthIndicator, Shutdown),
      made(CircuitBreakerHealthIndicator, CircuitBreakerRegistry),
      {
        provide: HealthRoutes,
        inject: [RESILIENCE_CONFIG, OpenRoutes, LazyModuleLoader, ReadinessChecks, ...INDICATORS],
        useFactory: createRoutes,
      },
    ],
    exports: [ReadinessChecks, ...INDICATORS],
  };
}

function createRoutes(
  { settings: { health } }: LoadedConfig,
  openRoutes: OpenRoutes,
  loader: LazyModuleLoader,
  added: ReadinessChecks,
  ...indicators: { check(): HealthResult }[]
): HealthRoutes {
  const builtIn = indicators.map((indicator) => () => indicator.check());
  const routes = new HealthRoutes(loader, () => [...builtIn, ...added.all]);
  if (health.enabled && health.path !== false) routes.mount(openRoutes, health.path);
  return routes;
}
