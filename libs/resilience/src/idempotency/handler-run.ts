import { isObservable, lastValueFrom } from 'rxjs';
import { callerOf } from '../core/engine/caller.js';
import { hadNoEffect, supervise } from '../core/supervise.js';
import { handlerNeverRan } from '../transports/policy-reply.js';
import type { IdempotentRoute, TiedRequest } from './idempotent.decorator.js';

/** Stands in for a run when the request has no key. It only counts the calls that may be another request's. */
export function keylessRun(route: IdempotentRoute): TiedRequest {
  let calls = 0;
  function call(method: () => unknown): unknown {
    if (calls++ > 0) route.untiedCalls++;
    return method();
  }
  return { route, call };
}

/** What a handler has done for one request, and so whether that request may run again after a failure. */
export class HandlerRun {
  private readonly untiedCallsAtStart: number;
  /** Calls of the method that run, have returned, or have thrown after what may be an effect. */
  private bindingCalls = 0;
  private wasCalled = false;
  private end: 'freed' | 'kept' | undefined;

  constructor(
    readonly route: IdempotentRoute,
    /** `Class.method` */
    private readonly name: string,
  ) {
    this.untiedCallsAtStart = route.untiedCalls;
  }

  call(method: () => unknown): Promise<unknown> {
    // An interceptor may have answered for a timeout while a pipe still ran.
    if (this.end === 'freed') return Promise.reject(new Error(`${this.name} was not run: its key has been freed.`));
    // An interceptor with a queue may run another request's handler in this one's context.
    if (this.end === 'kept' || this.wasCalled) this.route.untiedCalls++;

    this.wasCalled = true;
    this.bindingCalls++;
    return supervise(async ({ scope }) => {
      const call = scope.call!;
      const caller = callerOf(scope);
      try {
        const result = await method();
        return isObservable(result) ? await lastValueFrom(result, { defaultValue: undefined }) : result;
      } catch (error) {
        const wasRefused = caller?.wasRefused || handlerNeverRan(error, this.name);
        if (wasRefused || (call.effects && hadNoEffect(call.effects))) {
          // What the method left running must begin no effect, since a repeat will.
          scope.supersede();
          this.bindingCalls--;
        }
        throw error;
      }
    });
  }

  /** The request has its answer. True if that frees the key. */
  conclude(status: number): boolean {
    const hasSeenAll = this.wasCalled || this.route.untiedCalls === this.untiedCallsAtStart;
    const isFreed = status >= 400 && this.bindingCalls === 0 && hasSeenAll;
    this.end = isFreed ? 'freed' : 'kept';
    return isFreed;
  }
}
