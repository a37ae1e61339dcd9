import type { LogLine } from '../../engine/events.js';

declare module '../../engine/events.js' {
  interface PolicyEvents {
    'circuit-state': CircuitStateChangedEvent;
  }
}

export type CircuitState = 'closed' | 'open' | 'half-open';

/** @internal Why a circuit is open, for an operator. It holds no text of an error's. */
export type Diagnosis = {
  readonly openSince: string;
  readonly trippedBy: 'failure-rate' | 'slow-call-rate' | 'probes-hung' | 'operator';
  /** By class, code and status, newest first. */
  readonly lastErrors: string | undefined;
  /** The first call from then on is a probe. */
  readonly nextProbeAt: string | undefined;
};

/** Kept beside the events, so that listeners see only their public fields. */
const diagnoses = new WeakMap<CircuitStateChangedEvent, Diagnosis>();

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
  withDiagnosis(diagnosis: Diagnosis): this {
    diagnoses.set(this, diagnosis);
    return this;
  }

  /** @internal */
  toLogLine(): LogLine {
    const { name, from, to, reason, calls, failureRate, slowCallRate } = this;
    const rates = `${Math.round(failureRate)}% failed and ${Math.round(slowCallRate)}% slow of ${calls} calls`;
    const which = this.key === undefined ? '' : ' for one key';
    const diagnosis = diagnoses.get(this);
    return {
      level: to === 'open' ? 'warn' : 'log',
      source: `circuit breaker "${name}"`,
      message: `Circuit breaker "${name}" went from ${from} to ${to}${which} (${reason}): ${rates}${explain(diagnosis)}`,
      fields: { policy: name, from, to, reason, calls, failureRate, slowCallRate, ...diagnosis },
    };
  }
}

function explain(diagnosis: Diagnosis | undefined): string {
  if (!diagnosis) return '';
  const { trippedBy, openSince, lastErrors, nextProbeAt } = diagnosis;
  const errors = lastErrors ? ` Last errors: ${lastErrors}.` : '';
  const probe = nextProbeAt ? ` Next probe at ${nextProbeAt}.` : '';
  return `. Tripped by ${trippedBy}; open since ${openSince}.${errors}${probe}`;
}
