import { HealthRoutes } from '../health/health-routes.js';
import { ReadinessChecks, ResilienceHealthIndicator } from '../health/index.js';
import { OpenRoutes } from '../nest/open-routes.js';
import { CircuitBreakerRegistry } from '../nest/policies/registries.js';
import { Shutdown } from '../nest/shutdown.js';
import { Startup } from '../nest/startup.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import { WarmupService } from '../warmup/warmup.service.js';
import { type Feature, provideClass } from './feature.js';

export function healthFeature(): Feature {
  return {
    providers: [
      provideClass(ReadinessChecks, RESILIENCE_CONFIG),
      provideClass(ResilienceHealthIndicator, WarmupService, Shutdown, CircuitBreakerRegistry),
      provideClass(HealthRoutes, RESILIENCE_CONFIG, OpenRoutes, Startup, ResilienceHealthIndicator, ReadinessChecks),
    ],
    exports: [ReadinessChecks, ResilienceHealthIndicator],
  };
}
