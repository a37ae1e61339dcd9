import { ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { Metrics } from '../metrics/metrics.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import { WarmupRegistry } from '../warmup/warmup.registry.js';
import { WarmupService } from '../warmup/warmup.service.js';
import { type Feature, made } from './feature.js';

export function warmupFeature(): Feature {
  return {
    providers: [
      made(WarmupRegistry),
      {
        provide: WarmupService,
        inject: [RESILIENCE_CONFIG, WarmupRegistry, ModulesContainer, Metrics],
        useFactory: (
          config: LoadedConfig,
          registry: WarmupRegistry,
          modules: ModulesContainer,
          metrics: Metrics,
        ) => new WarmupService(config.settings.warmup, registry, modules, metrics),
      },
    ],
    exports: [WarmupRegistry],
  };
}
