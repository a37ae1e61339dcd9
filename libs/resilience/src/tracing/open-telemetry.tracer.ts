import type * as OpenTelemetry from '@opentelemetry/api';
import type { Fields } from '../core/engine/events.js';
import type { Trace, Tracer } from '../core/engine/tracer.js';
import { describeError } from '../core/failure/describe-error.js';

const SCOPE = 'nestjs-resilience-starter';

/** Makes each call a span of whichever SDK the app has registered. With none, the API does nothing. */
export class OpenTelemetryTracer implements Tracer {
  private readonly tracer: OpenTelemetry.Tracer;

  constructor(private readonly api: Pick<typeof OpenTelemetry, 'trace' | 'SpanStatusCode'>) {
    this.tracer = api.trace.getTracer(SCOPE);
  }

  inSpan<T>(name: string, call: (trace: Trace) => Promise<T>): Promise<T> {
    return this.tracer.startActiveSpan(name, async (span) => {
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
}

function attributesOf(fields: Fields): OpenTelemetry.Attributes {
  const snakeCase = (key: string): string => key.replaceAll(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [`resilience.${snakeCase(key)}`, value]));
}
