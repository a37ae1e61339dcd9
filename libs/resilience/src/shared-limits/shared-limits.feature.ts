import type { LoadedConfig } from '../config/load-config.js';
import { Metrics } from '../metrics/metrics.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { RESILIENCE_CONFIG, RESILIENCE_OPTIONS, RESILIENCE_SHARED_TOKENS } from '../nest/tokens.js';
import { SharedLimits } from './shared-limits.js';
import type { Feature } from '../nest/feature.js';

const SHARED_LIMITS_METRICS = Symbol('SharedLimitsMetrics');

export function sharedLimitsFeature(): Feature {
  return {
    providers: [
      { provide: RESILIENCE_SHARED_TOKENS, inject: [RESILIENCE_CONFIG, RESILIENCE_OPTIONS], useFactory: create },
      // A provider of its own, since the metrics wait for the policies, which wait for the shared limits.
      { provide: SHARED_LIMITS_METRICS, inject: [RESILIENCE_SHARED_TOKENS, Metrics], useFactory: publishMetrics },
    ],
  };
}

function create({ settings }: LoadedConfig, options: ResilienceModuleOptions): SharedLimits {
  return new SharedLimits(settings, options);
}

function publishMetrics(limits: SharedLimits, metrics: Metrics): void {
  metrics.gauge(
    'resilience_shared_limits_store_up',
    '1 while shared rate limits use their store; 0 while this replica keeps to its share.',
    [],
    () => (limits.isInUse ? [[{}, Number(limits.isUp)]] : []),
    'min',
  );
  metrics.gauge(
    'resilience_shared_limits_replicas',
    'The replicas that share the rate limits, as far as this one knows.',
    [],
    () => (limits.isInUse ? [[{}, limits.fleet.replicas]] : []),
    'max',
  );
}
