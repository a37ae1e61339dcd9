import { KeyedStates } from '../../engine/keyed-states.js';
import type { PolicyParts } from '../../engine/pipeline.js';
import { Policy } from '../../engine/policy.js';
import { CallJudge } from './call-judge.js';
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
  /** @internal */
  readonly counts = { success: 0, failure: 0, ignored: 0, refused: 0, slow: 0 };
  /** @internal */
  callJudge = new CallJudge(this.settings);
  /** @internal */
  readonly states: KeyedStates<CircuitGuard> = new KeyedStates(this, (key, common) => {
    const mode = common?.circuit.mode ?? this.settings.state;
    return new CircuitGuard(this, new Circuit(this, this.settings, mode, key));
  });
  /** With keys, it shows what an operator has done, and not what any one key has. */
  private readonly circuit = this.states.common.circuit;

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

  /** How much longer it refuses calls, as its errors say. 0 when it would admit one. */
  get retryAfterMs(): number {
    return this.state === 'closed' ? 0 : Math.max(this.circuit.refusesFor(this.clock.now()), 0);
  }

  /** The percentages of failed and of slow calls in the window; while open, those that opened it. */
  get rates(): { failureRate: number; slowCallRate: number } {
    const { window, state } = this.circuit.phase;
    if (state === 'closed') window.moveTo(this.clock.now());
    return { failureRate: window.failureRate, slowCallRate: window.slowCallRate };
  }

  /** @internal */
  get openKeys(): number | undefined {
    if (!this.isKeyed) return undefined;
    const isOpenForKey = ({ circuit }: CircuitGuard): boolean =>
      circuit !== this.circuit && circuit.phase.state !== 'closed';
    return this.states.all().filter(isOpenForKey).length;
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
    // The common circuit comes last, since it tells the listeners.
    for (const { circuit } of this.states.all().reverse()) circuit.operate(state, mode);
  }

  /** @internal */
  partsFor(): PolicyParts {
    return {
      guard: this.states.guard((guard) => guard),
      beforeWaiting: this.states.guard(({ earlyCheck }) => earlyCheck),
    };
  }

  /** @internal What an operator did in code stands until the setting `state` itself changes. */
  protected override afterReconfigure(before: CircuitBreakerSettings): void {
    this.callJudge = new CallJudge(this.settings);
    for (const { circuit } of this.states.all()) circuit.reconfigure(before);

    const mode = this.settings.state;
    if (mode !== before.state) this.operate(mode === 'forced-open' ? 'open' : 'closed', mode);
  }
}
