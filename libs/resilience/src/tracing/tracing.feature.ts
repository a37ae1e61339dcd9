import type { LoadedConfig } from '../config/load-config.js';
import type { Tracer } from '../core/engine/tracer.js';
import { checkPackages, requirePackage } from '../packages/optional-packages.js';
import { type Feature, RESILIENCE_CONFIG, RESILIENCE_TRACER } from '../nest/feature.js';

export function tracingFeature(): Feature {
  return { providers: [{ provide: RESILIENCE_TRACER, inject: [RESILIENCE_CONFIG], useFactory: createTracer }] };
}

async function createTracer({ settings }: LoadedConfig): Promise<Tracer | undefined> {
  if (!settings.tracing.enabled) return undefined;

  checkPackages('resilience.tracing', ['@opentelemetry/api']);
  const { OpenTelemetryTracer } = await import('./open-telemetry.tracer.js');
  return new OpenTelemetryTracer(requirePackage('@opentelemetry/api'));
}
