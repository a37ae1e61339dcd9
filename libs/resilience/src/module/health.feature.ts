import { LazyModuleLoader } from '@nestjs/core';
import { mountHealthRoutes } from '../health/health-routes.js';
import { ReadinessChecks, ResilienceHealthIndicator } from '../health/index.js';
import { CircuitBreakerRegistry } from '../nest/policies/registries.js';
import { OpenRoutes } from '../nest/open-routes.js';
import { Shutdown } from '../nest/shutdown.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import { WarmupService } from '../warmup/warmup.service.js';
import { type Feature, made } from './feature.js';

export function healthFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, OpenRoutes, LazyModuleLoader, ResilienceHealthIndicator, ReadinessChecks];
  return {
    providers: [
      made(ReadinessChecks),
      made(ResilienceHealthIndicator, WarmupService, Shutdown, CircuitBreakerRegistry),
      { provide: Symbol('HealthRoutes'), inject, useFactory: mountHealthRoutes },
    ],
    exports: [ReadinessChecks, ResilienceHealthIndicator],
  };
}
