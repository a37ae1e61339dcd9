import type * as OpenTelemetry from '@opentelemetry/api';
import type { Fields } from '../core/engine/events.js';
import type { SpanOptions, Trace, TraceHeaders, Tracer } from '../core/engine/tracer.js';
import { describeError } from '../core/failure/describe-error.js';

const SCOPE = 'nestjs-resilience-starter';

type Api = Pick<
  typeof OpenTelemetry,
  'trace' | 'context' | 'propagation' | 'ROOT_CONTEXT' | 'SpanKind' | 'SpanStatusCode'
>;

/** Makes each call a span of whichever SDK the app has registered. With none, the API does nothing. */
export class OpenTelemetryTracer implements Tracer {
  private readonly tracer: OpenTelemetry.Tracer;

  constructor(private readonly api: Api) {
    this.tracer = api.trace.getTracer(SCOPE);
  }

  inSpan<T>(name: string, call: (trace: Trace) => Promise<T>, options?: SpanOptions): Promise<T> {
    return this.tracer.startActiveSpan(name, this.spanOptions(options), this.parentOf(options), async (span) => {
      try {
        return await call({ note: (event, fields) => span.addEvent(`resilience.${event}`, attributesOf(fields)) });
      } catch (error) {
        // `recordException` would export the error's message, which may hold a secret.
        span.setAttribute('error.type', describeError(error));
        span.setStatus({ code: this.api.SpanStatusCode.ERROR });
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

  private spanOptions(options: SpanOptions | undefined): OpenTelemetry.SpanOptions {
    if (!options) return {};
    const { PRODUCER, CONSUMER } = this.api.SpanKind;
    return { kind: options.kind === 'producer' ? PRODUCER : CONSUMER, attributes: attributesOf(options.fields) };
  }

  private parentOf(options: SpanOptions | undefined): OpenTelemetry.Context {
    const { context, propagation, ROOT_CONTEXT } = this.api;
    return options?.parent ? propagation.extract(ROOT_CONTEXT, options.parent) : context.active();
  }
}

function attributesOf(fields: Fields): OpenTelemetry.Attributes {
  const snakeCase = (key: string): string => key.replaceAll(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [`resilience.${snakeCase(key)}`, value]));
}
