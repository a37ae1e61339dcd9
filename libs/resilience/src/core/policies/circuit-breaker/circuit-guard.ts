import type { Call } from '../../engine/call.js';
import type { Guard, GuardedAttempt } from '../../engine/attempt.js';
import type { KeyState } from '../../engine/keyed-states.js';
import { Permit, type Result } from '../../engine/permit.js';
import type { Policy } from '../../engine/policy.js';
import type { CallJudge, Judgement } from './call-judge.js';
import type { CircuitBreakerSettings } from './circuit-breaker.options.js';
import { CircuitOpenError } from './circuit-open.error.js';
import type { Circuit } from './circuit.js';
import type { Phase } from './phase.js';

class CircuitPermit extends Permit {
  constructor(
    private readonly guard: CircuitGuard,
    readonly call: Call,
    readonly admittedAt: number,
    /** The phase in which its result counts. A part of a probe has none: the probe speaks for it. */
    readonly phase: Phase | undefined,
  ) {
    super();
  }

  override answered(result: Result): void {
    this.guard.record(this, result);
  }
}

/** What the circuits of one breaker have in common. */
export type Breaker = Policy & {
  readonly settings: CircuitBreakerSettings;
  readonly callJudge: CallJudge;
  readonly counts: Record<Judgement | 'refused' | 'slow', number>;
};

/** Admits the attempts that the circuit allows, and tells it how they ended. */
export class CircuitGuard implements Guard, KeyState {
  /** Refuses as `enter` would, but admits no probe. */
  readonly earlyCheck: Guard = { enter: (attempt) => void this.refuseIfOpen(attempt) };
  private permitsOut = 0;

  constructor(
    private readonly policy: Breaker,
    readonly circuit: Circuit,
  ) {}

  isIdle(now: number): boolean {
    return this.permitsOut === 0 && this.circuit.isBlank(now);
  }

  enter(attempt: GuardedAttempt): void {
    const { phase } = this.circuit;
    if (phase.state === 'closed') return this.admit(attempt, phase);
    if (this.isPartOfProbe(attempt)) return this.admit(attempt, undefined);
    if (this.refuseIfOpen(attempt)) return;
    this.circuit.admitProbe(attempt.call.site, (probing) => this.admit(attempt, probing));
  }

  record({ call, admittedAt, phase }: CircuitPermit, result: Result): void {
    this.permitsOut--;
    const now = call.now(this.policy.clock);
    const judgement = this.judge(call, result);
    const isSlow = judgement !== 'ignored' && now - admittedAt > this.policy.settings.slowCallDurationThreshold;
    this.policy.counts[judgement]++;
    if (isSlow) this.policy.counts.slow++;
    if (phase === this.circuit.phase) this.circuit.record(judgement, isSlow, now, call.site);
  }

  private admit(attempt: GuardedAttempt, phase: Phase | undefined): void {
    const { call } = attempt;
    this.permitsOut++;
    attempt.hold(new CircuitPermit(this, call, call.now(this.policy.clock), phase));
  }

  private refuseIfOpen(attempt: GuardedAttempt): boolean {
    if (this.circuit.phase.state === 'closed') return false;
    const retryAfterMs = this.circuit.refusesFor(attempt.call.now(this.policy.clock));
    if (retryAfterMs <= 0 || this.isPartOfProbe(attempt)) return false;

    this.policy.counts.refused++;
    attempt.refuse(new CircuitOpenError(this.policy.name, retryAfterMs));
    return true;
  }

  /** Were a probe's nested calls refused, the probe could never succeed. */
  private isPartOfProbe({ call }: GuardedAttempt): boolean {
    const { phase } = this.circuit;
    if (phase.state !== 'half-open') return false;
    return [...call.enclosingPermits()].some((permit) => permit instanceof CircuitPermit && permit.phase === phase);
  }

  private judge(call: Call, result: Result): Judgement {
    if (result.outcome === 'succeeded') return 'success';
    return this.policy.callJudge.judge(result, call.classifiersWith(this.policy.classifiers));
  }
}
