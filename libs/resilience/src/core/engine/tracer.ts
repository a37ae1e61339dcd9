import type { Fields } from './events.js';

/** One call's span. */
export interface Trace {
  note(event: string, fields: Fields): void;
}

/** What takes a trace to another process, such as `traceparent`. */
export type TraceHeaders = Readonly<Record<string, string>>;

/** For a span at either end of a queue. */
export interface SpanOptions {
  readonly kind: 'producer' | 'consumer';
  readonly fields: Fields;
  /** The span belongs to this trace, or begins one if they are empty, whatever span is active. */
  readonly parent?: TraceHeaders;
}

export interface Tracer {
  /** Runs `call` in the async context of a new span, which ends when its promise settles. */
  inSpan<T>(name: string, call: (trace: Trace) => Promise<T>, options?: SpanOptions): Promise<T>;
  /** Of the active span. */
  headers(): TraceHeaders;
}
