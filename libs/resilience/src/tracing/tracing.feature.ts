import type * as OpenTelemetry from '@opentelemetry/api';
import type { LoadedConfig } from '../config/load-config.js';
import type { Fields } from '../core/engine/events.js';
import type { SpanOptions, Trace, TraceHeaders, Tracer } from '../core/engine/tracer.js';
import { describeError } from '../core/failure/describe-error.js';
import { type Feature, RESILIENCE_CONFIG, RESILIENCE_TRACER } from '../nest/feature.js';
import { checkPackages, requirePackage } from '../packages/optional-packages.js';

export function tracingFeature(): Feature {
  return { providers: [{ provide: RESILIENCE_TRACER, inject: [RESILIENCE_CONFIG], useFactory: createTracer }] };
}

function createTracer({ settings }: LoadedConfig): Tracer | undefined {
  if (!settings.tracing.enabled) return undefined;
  checkPackages('resilience.tracing', ['@opentelemetry/api']);
  return new OpenTelemetryTracer(requirePackage('@opentelemetry/api'));
}

/** Makes each call a span of whichever SDK the app has registered. With none, the API does nothing. */
class OpenTelemetryTracer implements Tracer {
  private readonly tracer: OpenTelemetry.Tracer;

  constructor(private readonly api: Omit<typeof OpenTelemetry, 'default'>) {
    this.tracer = api.trace.getTracer('nestjs-resilience-starter');
  }

  inSpan<T>(name: string, call: (trace: Trace) => Promise<T>, options?: SpanOptions): Promise<T> {
    const { context, propagation, ROOT_CONTEXT, SpanKind, SpanStatusCode } = this.api;
    const parent = options?.parent ? propagation.extract(ROOT_CONTEXT, options.parent) : context.active();
    const kind = options?.kind === 'producer' ? SpanKind.PRODUCER : SpanKind.CONSUMER;
    const spanOptions = options ? { kind, attributes: attributesOf(options.fields) } : {};

    return this.tracer.startActiveSpan(name, spanOptions, parent, async (span) => {
      try {
        return await call({ note: (event, fields) => span.addEvent(`resilience.${event}`, attributesOf(fields)) });
      } catch (error) {
        // `recordException` would export the error's message, which may hold a secret.
        span.setAttribute('error.type', describeError(error));
        span.setStatus({ code: SpanStatusCode.ERROR });
        throw error;
      } finally {
        span.end();
      }
    });
  }

  headers(): TraceHeaders {
    const headers = {};
    this.api.propagation.inject(this.api.context.active(), headers);
    return headers;
  }
}

function attributesOf(fields: Fields): OpenTelemetry.Attributes {
  const snakeCase = (key: string): string => key.replaceAll(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [`resilience.${snakeCase(key)}`, value]));
}
