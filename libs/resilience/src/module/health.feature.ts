import { HealthRoutes } from '../health/health-routes.js';
import { ReadinessChecks, ResilienceHealthIndicator } from '../health/index.js';
import { OpenRoutes } from '../nest/open-routes.js';
import { CircuitBreakerRegistry } from '../nest/policies/registries.js';
import { Shutdown } from '../nest/shutdown.js';
import { Startup } from '../nest/startup.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import { WarmupService } from '../warmup/warmup.service.js';
import { type Feature, made } from './feature.js';

export function healthFeature(): Feature {
  return {
    providers: [
      made(ReadinessChecks, RESILIENCE_CONFIG),
      made(ResilienceHealthIndicator, WarmupService, Shutdown, CircuitBreakerRegistry),
      made(HealthRoutes, RESILIENCE_CONFIG, OpenRoutes, Startup, ResilienceHealthIndicator, ReadinessChecks),
    ],
    exports: [ReadinessChecks, ResilienceHealthIndicator],
  };
}
