import { type Attempt, type Guard, Permit } from '../../engine/attempt.js';
import type { Call, Result } from '../../engine/call.js';
import type { LogLine } from '../../engine/events.js';
import type { KeyState } from '../../engine/keyed-states.js';
import type { Policy } from '../../engine/policy.js';
import { describeError } from '../../failure/describe-error.js';
import type { Timer } from '../../time/clock.js';
import type { CircuitBreakerSettings, CircuitMode } from './circuit-breaker.options.js';
import { type CircuitState, Phase } from './phase.js';

declare module '../../engine/events.js' {
  interface PolicyEvents {
    'circuit-state': CircuitStateChangedEvent;
  }
}

type TripCause = 'failure-rate' | 'slow-call-rate' | 'probes-hung' | 'operator';

/** Why a circuit is open, for an operator. It holds no text of an error's. */
export type Diagnosis = {
  readonly openSince: string;
  readonly trippedBy: TripCause;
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

export type Judgement = 'success' | 'failure' | 'ignored';

/** What the circuits of one breaker have in common. */
interface Breaker extends Policy {
  readonly settings: CircuitBreakerSettings;
  /** Says what an attempt tells of the dependency's health, and counts it. */
  judge(result: Result, call: Call, isSlow: boolean): Judgement;
  refuse(attempt: Attempt, retryAfterMs: number): void;
}

/** While probes are out nobody knows how long they will take, so refused callers are told to look again soon. */
const RETRY_AFTER_WHILE_PROBING = 1000;
const ERRORS_KEPT = 5;

class CircuitPermit extends Permit {
  constructor(
    private readonly circuit: Circuit,
    readonly call: Call,
    readonly admittedAt: number,
    /** The phase in which its result counts. A part of a probe has none: the probe speaks for it. */
    readonly phase: Phase | undefined,
  ) {
    super();
  }

  override answered(result: Result): void {
    this.circuit.record(this, result);
  }
}

/** The states of one breaker or of one of its keys, and the moves between them. */
export class Circuit implements Guard, KeyState {
  phase: Phase;
  /** From when it opens until it closes, through any probes that fail. */
  outage: { readonly since: number; readonly trippedBy: TripCause } | undefined = undefined;
  /** Described at once, since an error may hold a whole response. Oldest first. */
  private lastErrors: string[] = [];
  private permitsOut = 0;
  private probeTimer: Timer | undefined = undefined;

  constructor(
    private readonly policy: Breaker,
    public mode: CircuitMode,
    private readonly key: string | undefined,
  ) {
    this.phase = new Phase('closed', policy.clock.now(), policy.settings);
    if (mode === 'forced-open') this.moveTo('open', 'operator');
  }

  /** Why it is not closed. Times are by the wall clock, for a person. */
  get diagnosis(): Diagnosis | undefined {
    if (!this.outage) return undefined;
    const now = this.policy.clock.now();
    const dateOf = (time: number): string => new Date(Math.min(Date.now() + time - now, 8.64e15)).toISOString();
    const { state, since } = this.phase;
    const willProbe = state === 'open' && this.mode === 'auto';
    return {
      openSince: dateOf(this.outage.since),
      trippedBy: this.outage.trippedBy,
      lastErrors: [...new Set(this.lastErrors.toReversed())].join('; ') || undefined,
      nextProbeAt: willProbe ? dateOf(since + this.policy.settings.waitDurationInOpenState) : undefined,
    };
  }

  enter(attempt: Attempt): void {
    // Keys that found no room have nothing in common, so the failures of one must not cut off the others.
    const isOverflow = this.policy.isKeyed && this.key === undefined;
    if (this.refuseIfOpen(attempt)) return;
    if (isOverflow || this.isPartOfProbe(attempt)) this.admit(attempt, undefined);
    else if (this.phase.state === 'closed') this.admit(attempt, this.phase);
    else this.admitProbe(attempt);
  }

  refuseIfOpen(attempt: Attempt): boolean {
    const now = attempt.call.now(this.policy.clock);
    if (this.mode === 'auto' && this.phase.isHung(now)) {
      this.policy.publish(this.moveTo('open', 'slow-call-rate'), attempt.call.pipeline);
    }

    const retryAfterMs = this.refusesFor(now);
    if (retryAfterMs === 0 || this.isPartOfProbe(attempt)) return false;
    this.policy.refuse(attempt, retryAfterMs);
    return true;
  }

  /** How long it goes on refusing calls. At 0, it admits one. */
  refusesFor(now: number): number {
    const { state, probesLeft, since } = this.phase;
    if (state === 'closed') return 0;
    if (state === 'half-open') return probesLeft > 0 ? 0 : RETRY_AFTER_WHILE_PROBING;

    const wait = this.policy.settings.waitDurationInOpenState;
    return this.mode === 'forced-open' ? Math.max(wait, 1) : Math.max(Math.ceil(wait - (now - since)), 0);
  }

  record({ call, admittedAt, phase }: CircuitPermit, result: Result): void {
    this.permitsOut--;
    const now = call.now(this.policy.clock);
    const isSlow = now - admittedAt > this.policy.settings.slowCallDurationThreshold;
    const judgement = this.policy.judge(result, call, isSlow);
    if (phase !== this.phase) return;

    phase.noteAnswer();
    if (judgement === 'ignored') {
      phase.probesLeft++;
      return this.probeTimer?.cancel();
    }
    if (judgement === 'failure')
      this.lastErrors = [...this.lastErrors, describeError(result.value)].slice(-ERRORS_KEPT);
    phase.window.record(now, judgement === 'failure', isSlow);
    const event = this.mode === 'auto' && phase.hasVerdict ? this.decide() : undefined;
    if (event) this.policy.publish(event, call.pipeline);
  }

  operate(state: CircuitState, mode: CircuitMode): CircuitStateChangedEvent | undefined {
    this.mode = mode;
    const event = this.moveTo(state, 'operator');
    return event.from === state ? undefined : event;
  }

  /** Probes that are out are judged as they were admitted. A window of another shape starts empty. */
  reconfigure(before: CircuitBreakerSettings): void {
    const { slidingWindowType, slidingWindowSize } = this.policy.settings;
    const isSame = slidingWindowType === before.slidingWindowType && slidingWindowSize === before.slidingWindowSize;
    if (this.phase.state === 'closed' && !isSame) this.moveTo('closed', 'operator');
  }

  isIdle(now: number): boolean {
    const { state, window } = this.phase;
    window.moveTo(now);
    return this.permitsOut === 0 && (this.mode !== 'auto' || (state === 'closed' && window.calls === 0));
  }

  isEvictable(now: number): boolean {
    return this.permitsOut === 0 && (this.mode !== 'auto' || this.refusesFor(now) === 0);
  }

  private admit(attempt: Attempt, phase: Phase | undefined): void {
    const { call } = attempt;
    this.permitsOut++;
    if (!call.options.isSubscription) phase?.noteAdmission();
    attempt.hold(new CircuitPermit(this, call, call.now(this.policy.clock), phase));
  }

  /** The probe has its permit before any listener hears of it, since a listener may call the breaker again. */
  private admitProbe(attempt: Attempt): void {
    const event = this.phase.state === 'open' ? this.moveTo('half-open', 'wait-over') : undefined;
    if (--this.phase.probesLeft === 0) this.awaitProbes();
    this.admit(attempt, this.phase);
    if (event) this.policy.publish(event, attempt.call.pipeline);
  }

  private awaitProbes(): void {
    const giveUp = (): void => this.policy.publish(this.moveTo('open', 'probes-hung'));
    this.probeTimer = this.policy.clock.setTimer(giveUp, this.policy.settings.maxWaitDurationInHalfOpenState);
    this.probeTimer.keepAlive(false);
  }

  /** Were a probe's nested calls refused, the probe could never succeed. */
  private isPartOfProbe(attempt: Attempt): boolean {
    const { phase } = this;
    if (phase.state !== 'half-open') return false;
    return [...attempt.enclosingPermits()].some((permit) => permit instanceof CircuitPermit && permit.phase === phase);
  }

  private decide(): CircuitStateChangedEvent | undefined {
    const { window, state } = this.phase;
    const { failureRateThreshold, slowCallRateThreshold } = this.policy.settings;
    if (window.failureRate >= failureRateThreshold) return this.moveTo('open', 'failure-rate');
    if (window.slowCallRate >= slowCallRateThreshold) return this.moveTo('open', 'slow-call-rate');
    return state === 'half-open' ? this.moveTo('closed', 'rates') : undefined;
  }

  /** The caller publishes the event, once a listener can safely call the breaker again. */
  private moveTo(to: CircuitState, cause: TripCause | 'rates' | 'wait-over'): CircuitStateChangedEvent {
    const { name, clock, settings } = this.policy;
    const { state: from, window } = this.phase;
    this.probeTimer?.cancel();
    this.phase = new Phase(to, clock.now(), settings, to === 'open' ? window : undefined);

    if (to === 'closed') {
      this.outage = undefined;
      this.lastErrors = [];
    } else if (cause !== 'wait-over') {
      this.outage = { since: this.outage?.since ?? this.phase.since, trippedBy: cause as TripCause };
    }

    const reason = cause === 'failure-rate' || cause === 'slow-call-rate' ? 'rates' : cause;
    const { calls, failureRate, slowCallRate } = window;
    const event = new CircuitStateChangedEvent(name, from, to, reason, calls, failureRate, slowCallRate, this.key);
    if (to === 'open') diagnoses.set(event, this.diagnosis!);
    return event;
  }
}
