import type { CircuitState, CircuitStateChangedEvent, ResilienceListener } from '../events.js';
import { CountWindow, type SlidingWindow, TimeWindow } from '../sliding-window.js';
import type { Clock, Timer } from '../time/clock.js';
import type { CIRCUIT_BREAKER_DEFAULTS, CircuitMode } from './circuit-breaker.options.js';

type Reason = CircuitStateChangedEvent['reason'];
export type OnChange = (from: Phase, reason: Reason, listener: ResilienceListener | undefined) => void;

/** The time between two changes of state. A result counts only in the phase that admitted its call. */
export interface Phase {
  readonly state: CircuitState;
  readonly since: number;
  /** While open, the window that opened the circuit. */
  readonly window: SlidingWindow;
  readonly callsForVerdict: number;
  probes: number;
}

/** While probes are out nobody knows how long they will take, so refused callers are told to look again soon. */
const RETRY_AFTER_WHILE_PROBING = 1000;

/** The breaker's state machine. */
export class Circuit {
  mode: CircuitMode;
  phase: Phase;
  private probeTimer: Timer | undefined = undefined;

  constructor(
    private readonly settings: typeof CIRCUIT_BREAKER_DEFAULTS,
    private readonly clock: Clock,
    private readonly onChange: OnChange,
  ) {
    this.mode = settings.state;
    this.phase = this.newPhase(this.mode === 'forced-open' ? 'open' : 'closed', this.newWindow());
  }

  /** How long a caller should stay away; 0 when a call would be admitted. */
  refusesFor(now: number): number {
    const { phase, settings } = this;
    if (phase.state === 'half-open') return this.allProbesOut() ? RETRY_AFTER_WHILE_PROBING : 0;
    if (phase.state === 'closed') return 0;
    if (this.mode === 'forced-open') return Math.max(settings.waitDurationInOpenState, 1);
    return Math.max(Math.ceil(settings.waitDurationInOpenState - (now - phase.since)), 0);
  }

  /** Admits a call that {@link refusesFor} allowed. */
  admit(listener: ResilienceListener | undefined): Phase {
    const before = this.phase;
    if (before.state === 'closed') return before;
    if (before.state === 'open') this.enter('half-open');
    const { phase } = this;
    phase.probes++;
    if (this.allProbesOut()) {
      const giveUp = (): void => this.change('open', 'probes-hung');
      this.probeTimer = this.clock.setTimer(giveUp, this.settings.maxWaitDurationInHalfOpenState);
      this.probeTimer.keepAlive(false);
    }
    // Last, because a listener may call the breaker again.
    if (phase !== before) this.onChange(before, 'wait-over', listener);
    return phase;
  }

  /** An ignored probe gives its permit back. */
  ignore(phase: Phase): void {
    if (phase !== this.phase || phase.state !== 'half-open') return;
    phase.probes--;
    this.probeTimer?.cancel();
  }

  record(phase: Phase, now: number, failed: boolean, slow: boolean, listener?: ResilienceListener): void {
    if (phase !== this.phase) return;
    const { window } = phase;
    window.record(now, failed, slow);
    if (window.calls < phase.callsForVerdict || this.mode !== 'auto') return;
    const { failureRateThreshold, slowCallRateThreshold } = this.settings;
    if (window.failureRate >= failureRateThreshold || window.slowCallRate >= slowCallRateThreshold) {
      this.change('open', 'rates', listener);
    } else if (phase.state === 'half-open') {
      this.change('closed', 'rates', listener);
    }
  }

  setMode(mode: CircuitMode): void {
    this.mode = mode;
    this.change(mode === 'forced-open' ? 'open' : 'closed', 'operator');
  }

  /** Opens as a bad verdict would, so that it probes after the usual wait. */
  trip(state: 'open' | 'half-open'): void {
    this.mode = 'auto';
    this.change(state, 'operator');
  }

  private allProbesOut(): boolean {
    return this.phase.probes >= this.settings.permittedNumberOfCallsInHalfOpenState;
  }

  private change(state: CircuitState, reason: Reason, listener?: ResilienceListener): void {
    const before = this.phase;
    this.enter(state);
    if (before.state !== state) this.onChange(before, reason, listener);
  }

  private enter(state: CircuitState): void {
    this.probeTimer?.cancel();
    const { permittedNumberOfCallsInHalfOpenState: permitted, minimumNumberOfCalls } = this.settings;
    if (state === 'half-open') {
      this.phase = this.newPhase(state, new CountWindow(Math.min(permitted, minimumNumberOfCalls)));
    } else {
      this.phase = this.newPhase(state, state === 'open' ? this.phase.window : this.newWindow());
    }
  }

  private newPhase(state: CircuitState, window: SlidingWindow): Phase {
    const callsForVerdict = Math.min(this.settings.minimumNumberOfCalls, window.capacity);
    return { state, since: this.clock.now(), window, callsForVerdict, probes: 0 };
  }

  private newWindow(): SlidingWindow {
    const { slidingWindowType, slidingWindowSize } = this.settings;
    return new (slidingWindowType === 'COUNT_BASED' ? CountWindow : TimeWindow)(slidingWindowSize);
  }
}
