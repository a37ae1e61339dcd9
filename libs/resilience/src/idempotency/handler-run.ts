import type { CallHandler } from '@nestjs/common';
import { isObservable, lastValueFrom, Observable } from 'rxjs';
import { callerOf } from '../core/engine/caller.js';
import { hadNoEffect, supervise } from '../core/supervise.js';
import { handlerNeverRan } from '../transports/policy-reply.js';
import { type IdempotentRoute, requestStorage } from './idempotent.decorator.js';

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
    /** A run with no key only counts the calls that may be another request's. */
    private readonly request: { readonly hasKey: boolean },
  ) {
    this.untiedCallsAtStart = route.untiedCalls;
  }

  start(next: CallHandler): Observable<unknown> {
    return new Observable((subscriber) => requestStorage.run(this, () => next.handle().subscribe(subscriber)));
  }

  call(method: () => unknown): unknown {
    // An interceptor may have answered for a timeout while a pipe still ran.
    if (this.end === 'freed') return Promise.reject(new Error(`${this.name} was not run: its key has been freed.`));
    // An interceptor with a queue may run another request's handler in this one's context.
    if (this.end === 'kept' || this.wasCalled) this.route.untiedCalls++;
    this.wasCalled = true;
    if (!this.request.hasKey) return method();

    this.bindingCalls++;
    return supervise(async (attempt) => {
      const caller = callerOf(attempt.scope);
      try {
        const result = await method();
        return isObservable(result) ? await lastValueFrom(result, { defaultValue: undefined }) : result;
      } catch (error) {
        const wasRefused = caller?.wasRefused || handlerNeverRan(error, this.name);
        if (wasRefused || hadNoEffect(attempt.effects)) {
          // What the method left running must begin no effect, since a repeat will.
          attempt.scope.supersede();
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
