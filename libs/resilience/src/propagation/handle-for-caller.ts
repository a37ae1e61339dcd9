// What HTTP and gRPC share.
import type { CallHandler } from '@nestjs/common';
import { Observable } from 'rxjs';
import type { Caller } from '../core/engine/caller.js';
import { detached } from '../core/engine/scope.js';
import { asksForNoRetry } from '../core/failure/retry-after.js';

/** A longer timeout is taken for a mistake. */
export const LONGEST_TIMEOUT_MS = 86_400_000;
/** How long a handler that nobody listens to any more is taken to go on. */
const UNOBSERVED_HANDLER_MS = 300_000;

/** Runs the handler under `caller`, unless its deadline has passed. `answerTo` gives the error to send. */
export function handleFor(
  caller: Caller,
  handler: CallHandler,
  answerTo: (error: unknown) => unknown,
): Observable<unknown> {
  return new Observable((subscriber) => {
    let hasEnded = false;
    function fail(error: unknown): void {
      hasEnded = true;
      caller.end();
      subscriber.error(answerTo(error));
    }
    function complete(): void {
      hasEnded = true;
      caller.end();
      subscriber.complete();
    }

    if (caller.timeLeft <= 0) return fail(caller.refuse('deadline'));
    const observer = { next: (value: unknown) => subscriber.next(value), error: fail, complete };
    const running = caller.run(() => handler.handle().subscribe(observer));

    // Nest stops listening when a gRPC call is cancelled or an event stream closes, but a promise runs on.
    return () => {
      running.unsubscribe();
      if (hasEnded) return;
      caller.hangUp();
      endLater(new WeakRef(caller));
    };
  });
}

/** Weakly, or under overload the timers would keep every request that was given up, with its payload. */
function endLater(caller: WeakRef<Caller>): void {
  detached(() => setTimeout(() => caller.deref()?.end(), UNOBSERVED_HANDLER_MS).unref());
}

/** Whether another try of the request would multiply retries, or repeat an effect. */
export function mustNotBeRetried(caller: Caller, error: unknown): boolean {
  return caller.retryGaveUp || caller.isCommitted || asksForNoRetry(error);
}
