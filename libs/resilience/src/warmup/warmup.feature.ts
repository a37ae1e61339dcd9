import { ModulesContainer } from '@nestjs/core';
import { Shutdown } from '../lifecycle/shutdown.js';
import { Metrics } from '../metrics/metrics.js';
import { type Feature, provideClass, RESILIENCE_CONFIG } from '../nest/feature.js';
import { WarmupRegistry } from './warmup.registry.js';
import { WarmupService } from './warmup.service.js';

export function warmupFeature(): Feature {
  return {
    providers: [
      provideClass(WarmupRegistry),
      provideClass(WarmupService, RESILIENCE_CONFIG, WarmupRegistry, ModulesContainer, Metrics, Shutdown),
    ],
    exports: [WarmupRegistry],
  };
}
