import type { Attempt, Guard } from '../call/attempt.js';
import { CircuitOpenError } from '../errors.js';
import { type CircuitState, CircuitStateChangedEvent, publish } from '../events.js';
import { Policy, type SettingsOf } from '../policy.js';
import { SlidingWindow } from '../sliding-window.js';
import type { Timer } from '../time/clock.js';
import { callJudge } from './call-judge.js';
import { CIRCUIT_BREAKER, type CircuitBreakerOptions, type CircuitMode } from './circuit-breaker.options.js';

/** The time between two changes of state. A result counts only in the phase that admitted its call. */
interface Phase {
  readonly state: CircuitState;
  readonly since: number;
  /** While open, the window that opened the circuit. */
  readonly window: SlidingWindow;
  readonly callsForVerdict: number;
  permits: number;
}

/** While probes are out nobody knows how long they will take, so refused callers are told to look again soon. */
const RETRY_AFTER_WHILE_PROBING = 1000;

/** Refuses calls for a while once too many fail or are slow, then probes whether the dependency is back. */
export class CircuitBreakerPolicy extends Policy {
  /** @internal */
  static readonly spec = CIRCUIT_BREAKER;
  /** @internal */
  declare readonly settings: SettingsOf<typeof CIRCUIT_BREAKER>;
  /** @internal */
  readonly counts = { success: 0, failure: 0, ignored: 0, refused: 0, slow: 0 };
  /** @internal Refuses ahead of the limits, and takes no permit. */
  readonly earlyCheck: Guard = { enter: (attempt) => this.refusal(attempt) };
  private readonly judge = callJudge(this.settings);
  private heldAs = this.settings.state;
  private phase = this.newPhase(this.heldAs === 'forced-open' ? 'open' : 'closed');
  private probeTimer: Timer | undefined = undefined;

  constructor(options: CircuitBreakerOptions = {}) {
    super(CIRCUIT_BREAKER, options);
  }

  /** An open breaker turns half-open with the first call after its wait, not by time alone. */
  get state(): CircuitState {
    return this.phase.state;
  }

  /** Whether an operator holds it open or closed. */
  get mode(): CircuitMode {
    return this.heldAs;
  }

  /** The percentages of failed and of slow calls in the window; while open, those that opened it. */
  get rates(): { failureRate: number; slowCallRate: number } {
    const { window, state } = this.phase;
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
    this.heldAs = mode;
    this.change(state, 'operator');
  }

  /** @internal */
  enter(attempt: Attempt): Error | void {
    const refusal = this.refusal(attempt);
    if (refusal) return refusal;
    const before = this.phase;
    if (before.state === 'open') this.phase = this.newPhase('half-open');
    attempt.phase = this.phase;
    attempt.admittedAt = attempt.now(this.clock);
    if (before.state === 'closed') return;
    if (--this.phase.permits === 0) this.awaitProbes();
    // Last, because a listener may call the breaker again.
    this.announce(before, 'wait-over', attempt);
  }

  /** @internal */
  answered(attempt: Attempt): void {
    if (!attempt.phase) return;
    const { phase, settings } = this;
    const result = attempt.outcome === 'succeeded' ? 'success' : this.judge(attempt);
    const now = attempt.now(this.clock);
    const slow = result !== 'ignored' && now - attempt.admittedAt > settings.slowCallDurationThreshold;
    this.counts[result]++;
    if (slow) this.counts.slow++;
    if (attempt.phase !== phase) return;
    if (result === 'ignored') {
      phase.permits++;
      return this.probeTimer?.cancel();
    }
    const { window } = phase;
    window.record(now, result === 'failure', slow);
    if (window.calls < phase.callsForVerdict || this.heldAs !== 'auto') return;
    const bad =
      window.failureRate >= settings.failureRateThreshold || window.slowCallRate >= settings.slowCallRateThreshold;
    if (bad || phase.state === 'half-open') this.change(bad ? 'open' : 'closed', 'rates', attempt);
  }

  private refusal(attempt: Attempt): Error | undefined {
    const retryAfterMs = this.phase.state === 'closed' ? 0 : this.refusesFor(attempt.now(this.clock));
    if (retryAfterMs <= 0) return undefined;
    this.counts.refused++;
    return new CircuitOpenError(this.name, retryAfterMs);
  }

  private refusesFor(now: number): number {
    const { state, permits, since } = this.phase;
    const wait = this.settings.waitDurationInOpenState;
    if (state === 'half-open') return permits > 0 ? 0 : RETRY_AFTER_WHILE_PROBING;
    return this.heldAs === 'forced-open' ? Math.max(wait, 1) : Math.ceil(wait - (now - since));
  }

  private awaitProbes(): void {
    const giveUp = (): void => this.change('open', 'probes-hung');
    this.probeTimer = this.clock.setTimer(giveUp, this.settings.maxWaitDurationInHalfOpenState);
    this.probeTimer.keepAlive(false);
  }

  private change(state: CircuitState, reason: CircuitStateChangedEvent['reason'], attempt?: Attempt): void {
    const before = this.phase;
    this.probeTimer?.cancel();
    this.phase = state === 'open' ? { ...before, state, since: this.clock.now() } : this.newPhase(state);
    this.announce(before, reason, attempt);
  }

  private announce({ state: from, window }: Phase, reason: CircuitStateChangedEvent['reason'], by?: Attempt): void {
    if (from === this.state) return;
    const { calls, failureRate, slowCallRate } = window;
    const event = new CircuitStateChangedEvent(this.name, from, this.state, reason, calls, failureRate, slowCallRate);
    publish(event, this, by?.call.pipeline);
  }

  private newPhase(state: CircuitState): Phase {
    const { minimumNumberOfCalls: minimum, permittedNumberOfCallsInHalfOpenState: permits } = this.settings;
    const byTime = state !== 'half-open' && this.settings.slidingWindowType === 'TIME_BASED';
    const size = state === 'half-open' ? permits : this.settings.slidingWindowSize;
    const window = new SlidingWindow(byTime ? 'seconds' : 'calls', size);
    const callsForVerdict = byTime ? minimum : Math.min(minimum, size);
    return { state, since: this.clock.now(), window, callsForVerdict, permits };
  }
}
