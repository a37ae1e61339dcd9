import type { Attempt } from '../call/attempt.js';
import type { Guard, Pass } from '../call/guard.js';
import type { Plan } from '../call/plan.js';
import { CircuitOpenError } from '../errors.js';
import { type CircuitState, CircuitStateChangedEvent, publish } from '../events.js';
import { POLICY_RULES } from '../options/policy.options.js';
import { readOptions } from '../options/read-options.js';
import { Policy } from '../policy.js';
import { CallJudge } from './call-judge.js';
import {
  CIRCUIT_BREAKER_DEFAULTS,
  CIRCUIT_BREAKER_RULES,
  type CircuitBreakerOptions,
  type CircuitMode,
} from './circuit-breaker.options.js';
import { Circuit, type Phase } from './circuit.js';

const RULES = { ...POLICY_RULES, ...CIRCUIT_BREAKER_RULES };

/** Refuses calls for a while once too many fail or are slow, then probes whether the dependency is back. */
export class CircuitBreakerPolicy extends Policy {
  /** @internal */
  readonly counts = { success: 0, failure: 0, ignored: 0, refused: 0, slow: 0 };
  /** @internal Refuses ahead of the limits, and takes no permit. */
  readonly earlyCheck: Guard = { enter: (attempt) => void this.refuses(attempt) };
  /** @internal */
  readonly circuit: Circuit;
  private readonly judge: CallJudge;
  private readonly slowCallDuration: number;

  constructor(options: CircuitBreakerOptions = {}) {
    const settings = { ...CIRCUIT_BREAKER_DEFAULTS, ...readOptions('Circuit breaker', RULES, options) };
    super(settings);
    this.judge = new CallJudge(settings);
    this.slowCallDuration = settings.slowCallDurationThreshold;
    this.circuit = new Circuit(settings, this.clock, ({ state: from, window }, reason, listener) => {
      const rates = [window.calls, window.failureRate, window.slowCallRate] as const;
      publish(
        new CircuitStateChangedEvent(this.name, from, this.state, reason, ...rates),
        this.onEvent,
        listener,
      );
    });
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
    this.circuit.setMode('forced-open');
  }

  /** Admits every call until {@link reset}. */
  forceClosed(): void {
    this.circuit.setMode('forced-closed');
  }

  /** Closes it, empties its window, and lets it decide for itself again. */
  reset(): void {
    this.circuit.setMode('auto');
  }

  /** @internal */
  enter(attempt: Attempt): Pass | undefined {
    if (this.refuses(attempt)) return undefined;
    return new Permit(this, attempt, this.circuit.admit(attempt.call.plan.onEvent), attempt.now(this.clock));
  }

  /** @internal */
  record(attempt: Attempt, phase: Phase, startedAt: number): void {
    const result = this.judge.judge(attempt);
    this.counts[result]++;
    if (result === 'ignored') return this.circuit.ignore(phase);
    const now = attempt.now(this.clock);
    const slow = now - startedAt > this.slowCallDuration;
    if (slow) this.counts.slow++;
    this.circuit.record(phase, now, result === 'failure', slow, attempt.call.plan.onEvent);
  }

  /** @internal */
  protected parts(): Pick<Plan, 'retry' | 'guards'> {
    return { retry: undefined, guards: [this] };
  }

  private refuses(attempt: Attempt): boolean {
    const retryAfterMs = this.circuit.refusesFor(attempt.now(this.clock));
    if (retryAfterMs === 0) return false;
    this.counts.refused++;
    attempt.refuse(new CircuitOpenError(this.name, retryAfterMs));
    return true;
  }
}

class Permit implements Pass {
  outer: Pass | undefined = undefined;

  constructor(
    private readonly breaker: CircuitBreakerPolicy,
    private readonly attempt: Attempt,
    private readonly phase: Phase,
    private readonly startedAt: number,
  ) {}

  answered(): void {
    this.breaker.record(this.attempt, this.phase, this.startedAt);
  }

  ended(): void {}
}
