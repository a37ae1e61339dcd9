import type { LogLine } from '../../engine/events.js';

declare module '../../engine/events.js' {
  interface PolicyEvents {
    'circuit-state': CircuitStateChangedEvent;
  }
}

export type CircuitState = 'closed' | 'open' | 'half-open';

/** Published when a breaker changes state, with the rates (in percent) that it had measured until then. */
export class CircuitStateChangedEvent {
  readonly type = 'circuit-state';

  constructor(
    readonly name: string,
    readonly from: CircuitState,
    readonly to: CircuitState,
    readonly reason: 'rates' | 'wait-over' | 'probes-hung' | 'operator',
    readonly calls: number,
    readonly failureRate: number,
    readonly slowCallRate: number,
    /** Whose circuit it is, in a breaker that holds for each key. It is never logged. */
    readonly key?: string,
  ) {}

  /** @internal */
  toLogLine(): LogLine {
    const { name, from, to, reason, calls, failureRate, slowCallRate } = this;
    const rates = `${Math.round(failureRate)}% failed and ${Math.round(slowCallRate)}% slow of ${calls} calls`;
    const which = this.key === undefined ? '' : ' for one key';
    return {
      level: to === 'open' ? 'warn' : 'log',
      source: `circuit breaker "${name}"`,
      message: `Circuit breaker "${name}" went from ${from} to ${to}${which} (${reason}): ${rates}`,
      fields: { policy: name, from, to, reason, calls, failureRate, slowCallRate },
    };
  }
}
