import { AsyncResource } from 'node:async_hooks';
import { defer, finalize, fromEvent, merge, Observable, type ObservableInput, Subject, takeUntil } from 'rxjs';
import type { AttemptContext, Pipeline } from '../../core/index.js';

/** Makes each subscription a call, and each of its attempts a fresh subscription to `source()`. */
export function guardStream<T>(pipeline: Pipeline, source: () => ObservableInput<T>): Observable<T> {
  return new Observable<T>((subscriber) => {
    const caller = new AbortController();
    const enough = new Subject<void>();
    // What the subscriber does with a value is no part of the attempt that produced it.
    const emit = AsyncResource.bind((value: T) => subscriber.next(value));
    let state: 'waiting' | 'flowing' | 'settled' = 'waiting';

    const next = (value: T): void => {
      state = 'flowing';
      emit(value);
    };
    const attempt = ({ signal }: AttemptContext): Promise<void> => {
      const values = defer(source).pipe(takeUntil(merge(enough, fromEvent(signal, 'abort'))));
      const ending = values.pipe(finalize(() => (state = 'waiting')));
      return new Promise((complete, error) => ending.subscribe({ next, error, complete }));
    };

    // Leaving after a value, as `firstValueFrom` does, is a success. As an abort, a breaker would see only failures.
    subscriber.add(() => {
      if (state === 'flowing') enough.next();
      else if (state === 'waiting') caller.abort();
    });
    pipeline
      .execute(attempt, { signal: caller.signal })
      .finally(() => (state = 'settled'))
      .then(
        () => subscriber.complete(),
        (error: unknown) => subscriber.error(error),
      );
  });
}
