import { HealthRoutes } from './health-routes.js';
import { ReadinessChecks } from './readiness-checks.js';
import { ResilienceHealthIndicator } from './resilience.health.js';
import { OpenRoutes } from '../management/open-routes.js';
import { CircuitBreakerRegistry } from '../registry/registries.js';
import { Shutdown } from '../lifecycle/shutdown.js';
import { Startup } from '../lifecycle/startup.js';
import { type Feature, provideClass, RESILIENCE_CONFIG } from '../nest/feature.js';
import { WarmupService } from '../warmup/warmup.service.js';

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
