import type { Fields } from './events.js';

/** One call's span. */
export interface Trace {
  note(event: string, fields: Fields): void;
}

export interface Tracer {
  /** Runs `call` in the async context of a new span, which ends when its promise settles. */
  inSpan<T>(name: string, call: (trace: Trace) => Promise<T>): Promise<T>;
}
