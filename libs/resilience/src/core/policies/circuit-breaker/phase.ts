import { SlidingWindow } from '../../sliding-window.js';
import type { CircuitState } from './circuit-breaker.events.js';
import type { CircuitBreakerSettings } from './circuit-breaker.options.js';

/** The time between two changes of state. A result counts only in the phase that admitted its call. */
export interface Phase {
  readonly state: CircuitState;
  readonly since: number;
  /** While open, the window that opened the circuit. */
  readonly window: SlidingWindow;
  callsForVerdict: number;
  /** While half-open, the probes that may still be admitted. */
  probesLeft: number;
}

/** A phase with an empty window. While half-open, the window is the probes. */
export function newPhase(state: CircuitState, since: number, settings: CircuitBreakerSettings): Phase {
  const probes = settings.permittedNumberOfCallsInHalfOpenState;
  if (state === 'half-open') {
    const callsForVerdict = Math.min(settings.minimumNumberOfCalls, probes);
    return { state, since, window: new SlidingWindow('calls', probes), callsForVerdict, probesLeft: probes };
  }

  const unit = settings.slidingWindowType === 'TIME_BASED' ? 'seconds' : 'calls';
  const window = new SlidingWindow(unit, settings.slidingWindowSize);
  return { state, since, window, callsForVerdict: callsToJudgeWhileClosed(settings), probesLeft: probes };
}

export function callsToJudgeWhileClosed(settings: CircuitBreakerSettings): number {
  const { minimumNumberOfCalls, slidingWindowType, slidingWindowSize } = settings;
  return slidingWindowType === 'TIME_BASED' ? minimumNumberOfCalls : Math.min(minimumNumberOfCalls, slidingWindowSize);
}
