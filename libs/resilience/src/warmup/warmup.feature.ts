import { ModulesContainer } from '@nestjs/core';
import { Shutdown } from '../lifecycle/shutdown.js';
import { Metrics } from '../metrics/metrics.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import { WarmupRegistry } from './warmup.registry.js';
import { WarmupService } from './warmup.service.js';
import { type Feature, provideClass } from '../nest/feature.js';

export function warmupFeature(): Feature {
  return {
    providers: [
      provideClass(WarmupRegistry),
      provideClass(WarmupService, RESILIENCE_CONFIG, WarmupRegistry, ModulesContainer, Metrics, Shutdown),
    ],
    exports: [WarmupRegistry],
  };
}
