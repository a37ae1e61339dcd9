import { AsyncResource } from 'node:async_hooks';
import {
  defer,
  finalize,
  from,
  fromEvent,
  ignoreElements,
  isObservable,
  merge,
  mergeMap,
  Observable,
  type ObservableInput,
  Subject,
  take,
  takeUntil,
} from 'rxjs';
import type { Work } from '../core/engine/call.js';
import type { ExecuteOptions, Pipeline } from '../core/index.js';

/** Makes each subscription a call, and each of its attempts a fresh subscription to `source()`. */
export function guardStream(pipeline: Pipeline, source: () => unknown, options?: ExecuteOptions): Observable<unknown> {
  const values = defer(() => unwrapped(source()));

  return new Observable((subscriber) => {
    const caller = new AbortController();
    const hasEnough = new Subject<void>();
    /** `flowing`: the attempt that runs has sent a value. */
    let state: 'waiting' | 'flowing' | 'settled' = 'waiting';

    // What the subscriber does with a value is no part of the attempt that produced it.
    const next = AsyncResource.bind((value: unknown) => {
      state = 'flowing';
      subscriber.next(value);
    });

    function workFor(stream: Observable<unknown>): Work<void> {
      return ({ signal }) => {
        const attempt = stream.pipe(
          takeUntil(merge(hasEnough, fromEvent(signal, 'abort'))),
          finalize(() => (state = 'waiting')),
        );
        return new Promise((complete, error) => attempt.subscribe({ next, error, complete }));
      };
    }

    // Leaving after a value, as `firstValueFrom` does, is a success. As an abort, a breaker would see only failures.
    subscriber.add(() => {
      if (state === 'flowing') hasEnough.next();
      else if (state === 'waiting') caller.abort();
    });

    const asWork = (standIn: () => unknown): Work<void> => workFor(defer(() => asStream(standIn())));
    const mutedWork = workFor(values.pipe(take(1), ignoreElements()));
    pipeline
      .execute(workFor(values), { ...options, asWork, mutedWork, isSubscription: true, signal: caller.signal })
      .finally(() => (state = 'settled'))
      .then(
        () => subscriber.complete(),
        (error: unknown) => subscriber.error(error),
      );
  });
}

/** What stands in for an Observable may be one too. Anything else is one value, even an array. */
function asStream(answer: unknown): Observable<unknown> {
  return isObservable(answer) ? answer : from(Promise.resolve(answer));
}

/** A decorator below ours may have made the method `async`, as Nest 10's `@GrpcStreamMethod` does. */
function unwrapped(returned: unknown): ObservableInput<unknown> {
  return returned instanceof Promise ? from(returned).pipe(mergeMap(asStream)) : (returned as ObservableInput<unknown>);
}
