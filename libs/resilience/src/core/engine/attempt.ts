import type { AsyncResource } from 'node:async_hooks';
import { markUncertain } from '../failure/uncertain-errors.js';
import type { Call, Done, Result, Work } from './call.js';
import { callerOf } from './caller.js';
import type { Effect } from './effects.js';
import { markCallNeverMade, type PolicyError, unmarkCallNeverMade } from './policy.error.js';
import { watchRedirects } from './redirects.js';
import { awaitedScopes, beginEffect, captureContext, runAsCaller, Scope, scopeStorage } from './scope.js';

/** A policy that admits one attempt at a time: now, later, or not at all. */
export interface Guard {
  /** Whether it ever pauses an attempt. */
  readonly mayWait?: boolean;
  /** The attempt goes on to the next guard, unless this one pauses or refuses it. */
  enter(attempt: Attempt): void;
}

/** What a guard gives an attempt to hold, such as a slot or a place in a wait queue. It hears how the attempt ends. */
export abstract class Permit {
  /** The permit that the attempt got before this one. A linked list costs less than an array for each attempt. */
  earlier: Permit | undefined = undefined;

  /** The attempt has its result. `isAbandoned`: a time limit or an abort cut it short, and its work goes on. */
  answered(_result: Result, _isAbandoned: boolean): void {}

  /** The attempt's work is over, or never began. */
  ended(_wasAbandoned: boolean): void {}
}

/** One try of a call: in through the guards, into the work, and back out past the permits that it was given. */
export class Attempt {
  /** Undefined until the work begins. */
  scope: Scope | undefined = undefined;
  /** When its time limit ends, on the call's clock. */
  expiresAt: number | undefined = undefined;
  private guardsEntered = 0;
  private isPaused = false;
  private newestPermit: Permit | undefined = undefined;
  private callerContext: AsyncResource | undefined = undefined;

  constructor(
    readonly call: Call,
    private readonly guards: readonly Guard[],
    /** Undefined once the attempt has its result. Nothing that a guard does has any effect then. */
    private done: Done | undefined,
  ) {}

  start(): void {
    while (this.done && !this.isPaused) {
      if (this.guardsEntered < this.guards.length) this.guards[this.guardsEntered++]!.enter(this);
      else return this.call.effect ? this.runAsEffect(this.call.effect) : this.runWork();
    }
  }

  hold(permit: Permit): void {
    permit.earlier = this.newestPermit;
    this.newestPermit = permit;
  }

  /** The permits of the attempts that this one is nested under. */
  *enclosingPermits(): Generator<Permit> {
    for (const scope of awaitedScopes(this.call.origin)) {
      for (let permit = scope.permits as Permit | undefined; permit; permit = permit.earlier) yield permit;
    }
  }

  /** Keeps the attempt from going on until `resume`. The arguments are for its trace. */
  pause(policy: string, waitsFor: string): void {
    this.isPaused = true;
    this.callerContext = captureContext();
    this.call.trace?.note('wait', { policy, for: waitsFor });
    this.dropWithCaller();
  }

  resume(): void {
    // Under overload, the timer of a deadline may be late.
    callerOf(this.call.origin)?.checkDeparture();
    this.isPaused = false;
    this.call.forgetTime();
    this.asCaller(() => this.start());
  }

  /** Ends the attempt before its work has begun. */
  refuse(error: PolicyError): void {
    this.call.trace?.note('refusal', { policy: error.policy, error: error.name });
    if (!this.call.hasBegunWork) markCallNeverMade(error, this.call.pipeline.name);
    this.interrupt('refused', error);
  }

  /** Ends the attempt without waiting for its work, and tells that work to stop. */
  fail(error: PolicyError): void {
    this.call.trace?.note('interruption', { policy: error.policy, error: error.name });
    this.interrupt('failed', error);
  }

  abort(reason: unknown): void {
    this.interrupt('aborted', reason);
  }

  /** A request that waits for its handler's own limit leaves the queue when its caller leaves. */
  private dropWithCaller(): void {
    const { call } = this;
    const caller = callerOf(call.origin);
    if (!caller || call.hasBegunWork || !caller.incoming.guardsHandler(call.pipeline.name)) return;
    caller.onDeparture((departure) => {
      if (this.done && !call.hasBegunWork) this.abort(caller.refuse(departure));
    });
  }

  /** The effect begins after the guards, so that an attempt which waits or is refused leaves nothing in doubt. */
  private runAsEffect(effect: Effect): void {
    const refuse = (error: unknown): void => this.interrupt('refused', error);
    let noting: Promise<void> | undefined;
    try {
      noting = beginEffect(effect, this.call.origin);
    } catch (error) {
      return refuse(error);
    }
    watchRedirects(effect);
    if (!noting) return this.runWork();

    this.callerContext = captureContext();
    noting.then(() => this.done && this.asCaller(() => this.runWork()), refuse);
  }

  private runWork(): void {
    const { call } = this;
    call.hasBegunWork = true;
    this.scope = new Scope(call.attemptNumber, call, call.origin, call.pipeline.clock);
    this.scope.permits = this.newestPermit;
    this.scope.expiresAt = this.expiresAt;
    this.callerContext = captureContext();
    const working = this.callerContext.runInAsyncScope(startInScope, undefined, this.scope, call.work);
    working.then(
      (result) => this.endWork('succeeded', result),
      (error: unknown) => this.endWork('failed', error),
    );
  }

  private endWork(outcome: Result['outcome'], value: unknown): void {
    const wasAbandoned = this.done === undefined;
    this.scope!.endWork();
    if (outcome === 'failed') unmarkCallNeverMade(value);
    if (!wasAbandoned) this.answer(outcome, value, false);
    this.returnPermits(wasAbandoned);
  }

  /** Answers without waiting for the work, which keeps its permits until it ends. */
  private interrupt(outcome: Result['outcome'], reason: unknown): void {
    if (!this.done) return;
    this.asCaller(() => {
      const isWorking = this.scope?.context !== undefined;
      this.answer(outcome, reason, isWorking);
      if (isWorking) this.scope!.abortSignal();
      else this.returnPermits(false);
    });
  }

  private answer(outcome: Result['outcome'], value: unknown, isAbandoned: boolean): void {
    const { call, done, scope } = this;
    this.done = undefined;
    call.forgetTime();

    if (isAbandoned) scope!.interrupt(value);
    if (outcome !== 'succeeded' && call.holdsEffect) markUncertain(value);

    const result = { outcome, value, scope };
    // A caller with a short deadline must not open a breaker, or lower a limit, for everyone.
    const isCallersDoing = outcome === 'failed' && callerOf(call.origin)?.isToBlameFor(value);
    const forPermits: Result = isCallersDoing ? { ...result, outcome: 'aborted' } : result;
    for (let permit = this.newestPermit; permit; permit = permit.earlier) permit.answered(forPermits, isAbandoned);
    done!(result);
    scope?.close();
  }

  private returnPermits(wasAbandoned: boolean): void {
    for (let permit = this.newestPermit; permit; permit = permit.earlier) permit.ended(wasAbandoned);
  }

  /** Runs `step` in the caller's async context. If none was kept, the attempt is still in it. */
  private asCaller(step: () => void): void {
    const context = this.callerContext;
    this.callerContext = undefined;
    if (context) runAsCaller(context, this.call.origin, step);
    else step();
  }
}

function startInScope(scope: Scope, work: Work<unknown>): Promise<unknown> {
  // Leaving the async resource undoes this. `run` would make a second context to undo it, which is costly on Node 24.
  scopeStorage.enterWith(scope);
  try {
    return Promise.resolve(work(scope.context!));
  } catch (error) {
    return Promise.reject(error);
  }
}
