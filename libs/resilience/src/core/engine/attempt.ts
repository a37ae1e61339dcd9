import type { AsyncResource } from 'node:async_hooks';
import { markUncertain } from '../failure/uncertain-errors.js';
import type { Call, Owner, Run } from './call.js';
import { callerOf } from './caller.js';
import { Context, type Work } from './context.js';
import type { Effect } from './effects.js';
import type { Outcome, Permit, Result } from './permit.js';
import { markCallNeverMade, type PolicyError, unmarkCallNeverMade } from './policy.error.js';
import { watchRedirects } from './redirects.js';
import { beginEffect, captureContext, runAsCaller, Scope, scopeStorage } from './scope.js';

/** A policy that admits one attempt at a time: now, later, or not at all. */
export interface Guard {
  /** Whether it ever pauses an attempt. */
  readonly mayWait?: boolean;
  /** The attempt goes on to the next guard, unless this one pauses or refuses it. */
  enter(attempt: GuardedAttempt): void;
}

/** What a guard can do with an attempt. Once the attempt has its result, none of this has any effect. */
export interface GuardedAttempt {
  readonly call: Call;
  /** When its time limit ends, on the call's clock. */
  expiresAt: number | undefined;
  /** The permit is then told how the attempt ends. */
  hold(permit: Permit): void;
  /** Keeps the attempt from going on until `resume`. The arguments are for its trace. */
  pause(policy: string, waitsFor: string): void;
  resume(): void;
  /** Ends the attempt before its work has begun. */
  refuse(error: PolicyError): void;
  /** Ends the attempt without waiting for its work, and tells that work to stop. */
  fail(error: PolicyError): void;
}

/** One try of a call: in through the guards, into the work, and back out past the permits that it was given. */
export class Attempt implements Run, GuardedAttempt {
  /** Undefined until the work begins. */
  scope: Scope | undefined = undefined;
  expiresAt: number | undefined = undefined;
  private guardsEntered = 0;
  private isPaused = false;
  private newestPermit: Permit | undefined = undefined;
  private callerContext: AsyncResource | undefined = undefined;

  constructor(
    readonly call: Call,
    /** Undefined once the attempt has its result, like `work`. */
    private owner: Owner | undefined,
    private readonly number: number,
    private readonly guards: readonly Guard[],
    private work: Work<unknown> | undefined,
  ) {}

  start(): void {
    while (this.owner && !this.isPaused) {
      if (this.guardsEntered === this.guards.length) return this.afterGuards();
      this.guards[this.guardsEntered++]!.enter(this);
    }
  }

  hold(permit: Permit): void {
    permit.earlier = this.newestPermit;
    this.newestPermit = permit;
  }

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

  refuse(error: PolicyError): void {
    this.call.trace?.note('refusal', { policy: error.policy, error: error.name });
    if (!this.call.hasBegunWork) markCallNeverMade(error, this.call.site.name);
    this.interrupt('refused', error);
  }

  fail(error: PolicyError): void {
    this.call.trace?.note('interruption', { policy: error.policy, error: error.name });
    this.interrupt('failed', error);
  }

  abort(reason: unknown): void {
    this.interrupt('aborted', reason);
  }

  windDown(): void {}

  /** A request that waits for its handler's own limit leaves the queue when its caller leaves. */
  private dropWithCaller(): void {
    const { call } = this;
    const caller = callerOf(call.origin);
    if (!caller || call.hasBegunWork || !caller.incoming.guardsHandler(call.site.name)) return;
    caller.onDeparture((departure) => {
      if (this.owner && !call.hasBegunWork) this.abort(caller.refuse(departure));
    });
  }

  private afterGuards(): void {
    const { effect } = this.call;
    if (effect) this.runAsEffect(effect);
    else this.runWork();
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
    noting.then(() => this.owner && this.asCaller(() => this.runWork()), refuse);
  }

  private runWork(): void {
    const { call } = this;
    call.hasBegunWork = true;
    this.scope = new Scope(this.number, call, this.newestPermit, call.origin, call.site.clock);
    this.scope.expiresAt = this.expiresAt;
    this.callerContext = captureContext();
    const working = this.callerContext.runInAsyncScope(startInScope, undefined, this.scope, this.work!);
    working.then(
      (result) => this.endWork('succeeded', result),
      (error: unknown) => this.endWork('failed', error),
    );
  }

  private endWork(outcome: Outcome, value: unknown): void {
    const wasAbandoned = this.owner === undefined;
    this.scope!.endWork();
    if (outcome === 'failed') unmarkCallNeverMade(value);
    if (!wasAbandoned) this.answer(outcome, value, false);
    this.returnPermits(wasAbandoned);
  }

  /** Answers without waiting for the work, which keeps its permits until it ends. */
  private interrupt(outcome: Outcome, reason: unknown): void {
    if (!this.owner) return;
    this.asCaller(() => {
      const runningWork = this.scope?.context;
      this.answer(outcome, reason, runningWork !== undefined);
      if (runningWork) Context.abort(runningWork, reason);
      else this.returnPermits(false);
    });
  }

  private answer(outcome: Outcome, value: unknown, isAbandoned: boolean): void {
    const { owner, scope } = this;
    this.owner = undefined;
    this.work = undefined;
    this.call.forgetTime();

    if (isAbandoned) scope!.interrupt(value);
    if (outcome !== 'succeeded' && this.call.holdsEffect) markUncertain(value);

    const result = { outcome, value, scope };
    // A caller with a short deadline must not open a breaker, or lower a limit, for everyone.
    const isCallersDoing = outcome === 'failed' && callerOf(this.call.origin)?.isToBlameFor(value);
    const forPermits: Result = isCallersDoing ? { outcome: 'aborted', value } : result;
    for (let permit = this.newestPermit; permit; permit = permit.earlier) permit.answered(forPermits, isAbandoned);
    owner!.conclude(result);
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
