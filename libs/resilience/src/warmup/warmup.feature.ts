import { ModulesContainer } from '@nestjs/core';
import { Shutdown } from '../lifecycle/shutdown.js';
import { Metrics } from '../metrics/metrics.js';
import { type Feature, RESILIENCE_CONFIG } from '../nest/feature.js';
import type { Warmup } from './warmup.js';
import { WarmupRegistry } from './warmup.registry.js';

/** A `Warmup`, or undefined while that is off. */
export const WARMUP = Symbol('Warmup');

export function warmupFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, WarmupRegistry, ModulesContainer, Metrics, Shutdown];
  const providers = [WarmupRegistry, { provide: WARMUP, inject, useFactory: createWarmup }];
  return { providers, exports: [WarmupRegistry] };
}

async function createWarmup(...dependencies: ConstructorParameters<typeof Warmup>): Promise<Warmup | undefined> {
  const [{ settings }] = dependencies;
  if (!settings.warmup.enabled) return undefined;

  const { Warmup } = await import('./warmup.js');
  return new Warmup(...dependencies);
}
