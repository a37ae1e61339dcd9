/** Each policy adds its events here, by their `type`. */
export interface PolicyEvents {}

/** Later releases may add types, so ignore those that you do not know. */
export type PolicyEvent = PolicyEvents[keyof PolicyEvents];

export type EventListener = (event: PolicyEvent) => unknown;

/** Values for a log line or a span. They hold no text of an error's or a caller's, which may be secret. */
export type Fields = Readonly<Record<string, string | number | boolean | undefined>>;

/** What an event has to say in the log. */
export interface LogLine {
  readonly level: 'log' | 'warn' | 'error';
  /** The logger's name. Default: `Resilience`. */
  readonly context?: string;
  /** Lines from one source share an allowance, so that a flood of them hides no others. */
  readonly source: string;
  readonly message: string;
  readonly fields: Fields;
}
