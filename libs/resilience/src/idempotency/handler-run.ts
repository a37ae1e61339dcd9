import { isObservable, lastValueFrom } from 'rxjs';
import { hadNoEffect, runPart } from '../core/supervise.js';
import { handlerNeverRan } from '../transports/policy-reply.js';
import type { IdempotentRoute } from './idempotent.decorator.js';

/** What a handler has done for one request, and so whether that request may run again after a failure. */
export class HandlerRun {
  private readonly untiedCallsAtStart: number;
  /** Calls of the method that run, have returned, or have thrown after what may be an effect. */
  private bindingCalls = 0;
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
    if (this.end === 'kept') this.route.untiedCalls++;

    this.bindingCalls++;
    return runPart(async ({ scope }) => {
      const call = scope.call!;
      try {
        const result = await method();
        return isObservable(result) ? await lastValueFrom(result, { defaultValue: undefined }) : result;
      } catch (error) {
        if (handlerNeverRan(error, this.name) || (call.effects && hadNoEffect(call.effects))) {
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
    const hasSeenAll = this.route.untiedCalls === this.untiedCallsAtStart;
    const isFreed = status >= 400 && this.bindingCalls === 0 && hasSeenAll;
    this.end = isFreed ? 'freed' : 'kept';
    return isFreed;
  }
}
