import { SlidingWindow } from '../../sliding-window.js';
import type { CircuitState } from './circuit-breaker.events.js';
import type { CircuitBreakerSettings } from './circuit-breaker.options.js';

/** The time between two changes of state. A result counts only in the phase that admitted its call. */
export interface Phase {
  readonly state: CircuitState;
  readonly since: number;
  /** While open, the window that opened the circuit. */
  readonly window: SlidingWindow;
  readonly callsForVerdict: number;
  /** While half-open, the probes that may still be admitted. */
  probesLeft: number;
}

/** A phase with an empty window. While half-open, the window is the probes. */
export function newPhase(state: CircuitState, since: number, settings: CircuitBreakerSettings): Phase {
  const { minimumNumberOfCalls, permittedNumberOfCallsInHalfOpenState: probes } = settings;
  const isProbing = state === 'half-open';
  const isByTime = !isProbing && settings.slidingWindowType === 'TIME_BASED';
  const size = isProbing ? probes : settings.slidingWindowSize;
  return {
    state,
    since,
    window: new SlidingWindow(isByTime ? 'seconds' : 'calls', size),
    callsForVerdict: isByTime ? minimumNumberOfCalls : Math.min(minimumNumberOfCalls, size),
    probesLeft: probes,
  };
}
