import type { PolicyParts } from '../../engine/policy-parts.js';
import { Policy } from '../../engine/policy.js';
import type { CircuitState } from './circuit-breaker.events.js';
import {
  CIRCUIT_BREAKER_OPTIONS,
  type CircuitBreakerOptions,
  type CircuitBreakerSettings,
  type CircuitMode,
} from './circuit-breaker.options.js';
import { CircuitGuard } from './circuit-guard.js';
import { Circuit } from './circuit.js';

/** Refuses calls for a while once too many fail or are slow, then probes whether the dependency is back. */
export class CircuitBreakerPolicy extends Policy {
  /** @internal */
  declare readonly settings: CircuitBreakerSettings;
  private readonly circuit = new Circuit(this, this.settings);
  private readonly guard = new CircuitGuard(this, this.settings, this.circuit);
  /** @internal */
  readonly counts = this.guard.counts;

  constructor(options: CircuitBreakerOptions = {}) {
    super(CIRCUIT_BREAKER_OPTIONS, options);
  }

  /** An open breaker turns half-open with the first call after its wait, not by time alone. */
  get state(): CircuitState {
    return this.circuit.phase.state;
  }

  /** Whether an operator holds it open or closed. */
  get mode(): CircuitMode {
    return this.circuit.mode;
  }

  /** The percentages of failed and of slow calls in the window; while open, those that opened it. */
  get rates(): { failureRate: number; slowCallRate: number } {
    const { window, state } = this.circuit.phase;
    if (state === 'closed') window.moveTo(this.clock.now());
    return { failureRate: window.failureRate, slowCallRate: window.slowCallRate };
  }

  /** Refuses every call until {@link reset}. */
  forceOpen(): void {
    this.operate('open', 'forced-open');
  }

  /** Admits every call until {@link reset}. */
  forceClosed(): void {
    this.operate('closed', 'forced-closed');
  }

  /** Closes it, empties its window, and lets it decide for itself again. */
  reset(): void {
    this.operate('closed');
  }

  /** @internal */
  operate(state: CircuitState, mode: CircuitMode = 'auto'): void {
    this.circuit.operate(state, mode);
  }

  /** @internal */
  partsFor(): PolicyParts {
    return { guard: this.guard, beforeWaiting: this.guard.earlyCheck };
  }
}
