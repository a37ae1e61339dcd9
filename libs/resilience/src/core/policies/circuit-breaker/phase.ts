import { SlidingWindow } from '../../sliding-window.js';
import type { CircuitBreakerSettings } from './circuit-breaker.options.js';

export type CircuitState = 'closed' | 'open' | 'half-open';

/** The time between two changes of state. A result counts only in the phase that admitted its call. */
export class Phase {
  /** While half-open, the probes. While open, the window that opened the circuit. */
  readonly window: SlidingWindow;
  /** While half-open, the probes that may still be admitted. */
  probesLeft: number;
  /** The calls that were admitted since the last answer. */
  private unanswered = 0;
  /** How many those were at one moment. Two numbers find a hang, where a timer would cost every call. */
  private unansweredAtCheckpoint = 0;
  private checkpointAt = 0;

  constructor(
    readonly state: CircuitState,
    readonly since: number,
    private readonly settings: CircuitBreakerSettings,
    window?: SlidingWindow,
  ) {
    this.probesLeft = settings.permittedNumberOfCallsInHalfOpenState;
    this.window = window ?? this.emptyWindow();
  }

  get hasVerdict(): boolean {
    return this.window.calls >= this.callsForVerdict;
  }

  noteAdmission(): void {
    this.unanswered++;
  }

  noteAnswer(): void {
    this.unanswered = 0;
    this.unansweredAtCheckpoint = 0;
  }

  /**
   * Whether no call ends any more, and those that are slow already make the slow-call rate. They are then recorded as
   * slow, since a dependency that hangs would otherwise never be judged.
   */
  isHung(now: number): boolean {
    const { window, settings, unansweredAtCheckpoint: hung } = this;
    if (this.state !== 'closed' || this.unanswered < this.callsForVerdict) return false;
    if (hung > 0 && now - this.checkpointAt <= settings.slowCallDurationThreshold) return false;
    this.unansweredAtCheckpoint = this.unanswered;
    this.checkpointAt = now;

    window.moveTo(now);
    const slowCallRate = (window.slowCallRate * window.calls + 100 * hung) / (window.calls + hung);
    if (hung === 0 || slowCallRate < settings.slowCallRateThreshold) return false;
    for (let call = 0; call < hung; call++) window.record(now, false, true);
    return true;
  }

  private get callsForVerdict(): number {
    return Math.min(this.settings.minimumNumberOfCalls, this.window.mostCalls);
  }

  private emptyWindow(): SlidingWindow {
    if (this.state === 'half-open') return new SlidingWindow('calls', this.probesLeft);
    const { slidingWindowType, slidingWindowSize } = this.settings;
    return new SlidingWindow(slidingWindowType === 'TIME_BASED' ? 'seconds' : 'calls', slidingWindowSize);
  }
}
