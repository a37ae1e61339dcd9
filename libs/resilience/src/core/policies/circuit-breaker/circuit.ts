import type { CallSite } from '../../engine/call.js';
import type { Policy } from '../../engine/policy.js';
import type { Timer } from '../../time/clock.js';
import type { Judgement } from './call-judge.js';
import { type CircuitState, CircuitStateChangedEvent } from './circuit-breaker.events.js';
import type { CircuitBreakerSettings, CircuitMode } from './circuit-breaker.options.js';
import { callsToJudgeWhileClosed, newPhase, type Phase } from './phase.js';

type Reason = CircuitStateChangedEvent['reason'];

/** While probes are out nobody knows how long they will take, so refused callers are told to look again soon. */
const RETRY_AFTER_WHILE_PROBING = 1000;

/** The breaker's states and the moves between them. `site` is the pipeline whose call causes a move. */
export class Circuit {
  phase: Phase;
  private probeTimer: Timer | undefined = undefined;

  constructor(
    private readonly policy: Policy,
    private readonly settings: CircuitBreakerSettings,
    public mode: CircuitMode,
    private readonly key: string | undefined,
  ) {
    this.phase = this.newPhase(this.mode === 'forced-open' ? 'open' : 'closed');
  }

  /** How long a circuit that is not closed goes on refusing calls. At 0 or less, it admits a probe. */
  refusesFor(now: number): number {
    const { state, probesLeft, since } = this.phase;
    const wait = this.settings.waitDurationInOpenState;
    if (state === 'half-open') return probesLeft > 0 ? 0 : RETRY_AFTER_WHILE_PROBING;
    if (this.mode === 'forced-open') return Math.max(wait, 1);
    return Math.ceil(wait - (now - since));
  }

  /** `admit` gets the half-open phase before any listener hears of it, since a listener may call the breaker again. */
  admitProbe(site: CallSite, admit: (phase: Phase) => void): void {
    const before = this.phase;
    if (before.state === 'open') this.phase = this.newPhase('half-open');
    this.phase.probesLeft--;
    if (this.phase.probesLeft === 0) this.awaitProbes();
    admit(this.phase);
    this.announce(before, 'wait-over', site);
  }

  /** Takes the result of a call that the current phase admitted. */
  record(judgement: Judgement, isSlow: boolean, now: number, site: CallSite): void {
    const { phase } = this;
    if (judgement === 'ignored') {
      phase.probesLeft++;
      this.probeTimer?.cancel();
      return;
    }

    phase.window.record(now, judgement === 'failure', isSlow);
    if (phase.window.calls < phase.callsForVerdict || this.mode !== 'auto') return;
    if (this.isUnhealthy()) this.change('open', 'rates', site);
    else if (phase.state === 'half-open') this.change('closed', 'rates', site);
  }

  operate(state: CircuitState, mode: CircuitMode): void {
    this.mode = mode;
    this.change(state, 'operator');
  }

  /** Whether a new circuit would be the same. */
  isBlank(now: number): boolean {
    const { state, window } = this.phase;
    if (this.mode !== 'auto') return true;
    window.moveTo(now);
    return state === 'closed' && window.calls === 0;
  }

  /** Probes that are out are judged as they were admitted. A window of another shape starts empty. */
  reconfigure(before: CircuitBreakerSettings): void {
    if (this.phase.state !== 'closed') return;
    const { slidingWindowType, slidingWindowSize } = this.settings;
    const isSameWindow =
      slidingWindowType === before.slidingWindowType && slidingWindowSize === before.slidingWindowSize;
    if (isSameWindow) this.phase.callsForVerdict = callsToJudgeWhileClosed(this.settings);
    else this.phase = this.newPhase('closed');
  }

  private isUnhealthy(): boolean {
    const { failureRate, slowCallRate } = this.phase.window;
    return failureRate >= this.settings.failureRateThreshold || slowCallRate >= this.settings.slowCallRateThreshold;
  }

  private awaitProbes(): void {
    const giveUp = (): void => this.change('open', 'probes-hung');
    this.probeTimer = this.policy.clock.setTimer(giveUp, this.settings.maxWaitDurationInHalfOpenState);
    this.probeTimer.keepAlive(false);
  }

  private change(state: CircuitState, reason: Reason, site?: CallSite): void {
    const before = this.phase;
    this.probeTimer?.cancel();
    this.phase = state === 'open' ? { ...before, state, since: this.policy.clock.now() } : this.newPhase(state);
    this.announce(before, reason, site);
  }

  private announce(before: Phase, reason: Reason, site: CallSite | undefined): void {
    const from = before.state;
    const to = this.phase.state;
    // An operator moves all the keys at once, and the common circuit speaks for them.
    const isSpokenFor = reason === 'operator' && this.key !== undefined;
    if (from === to || isSpokenFor) return;

    const { calls, failureRate, slowCallRate } = before.window;
    const event = new CircuitStateChangedEvent(
      this.policy.name,
      from,
      to,
      reason,
      calls,
      failureRate,
      slowCallRate,
      this.key,
    );
    this.policy.publish(event, site);
  }

  private newPhase(state: CircuitState): Phase {
    return newPhase(state, this.policy.clock.now(), this.settings);
  }
}
