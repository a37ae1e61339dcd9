import { ModulesContainer } from '@nestjs/core';
import { Metrics } from '../metrics/metrics.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import { WarmupRegistry } from '../warmup/warmup.registry.js';
import { WarmupService } from '../warmup/warmup.service.js';
import { type Feature, made } from './feature.js';

export function warmupFeature(): Feature {
  const service = made(WarmupService, RESILIENCE_CONFIG, WarmupRegistry, ModulesContainer, Metrics);
  return { providers: [made(WarmupRegistry), service], exports: [WarmupRegistry] };
}
