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
  type Subscriber,
  take,
  takeUntil,
} from 'rxjs';
import type { Work } from '../core/engine/call.js';
import type { ExecuteOptions, Pipeline } from '../core/index.js';

type Invocation = Pick<ExecuteOptions, 'self' | 'args' | 'input'>;

/** Makes each subscription a call, and each of its attempts a fresh subscription to `source()`. */
export function guardStream(pipeline: Pipeline, source: () => unknown, invocation?: Invocation): Observable<unknown> {
  return new Observable((subscriber) => new GuardedSubscription(subscriber).start(pipeline, source, invocation));
}

class GuardedSubscription {
  private readonly caller = new AbortController();
  private readonly hasEnough = new Subject<void>();
  /** `flowing`: the attempt that runs has sent a value. */
  private state: 'waiting' | 'flowing' | 'settled' = 'waiting';
  /** What the subscriber does with a value is no part of the attempt that produced it. */
  private readonly emit = AsyncResource.bind((value: unknown) => this.subscriber.next(value));

  constructor(private readonly subscriber: Subscriber<unknown>) {}

  start(pipeline: Pipeline, source: () => unknown, invocation: Invocation | undefined): void {
    const { subscriber } = this;
    subscriber.add(() => this.leave());

    const asWork = (standIn: () => unknown): Work<void> => this.workFor(() => asStream(standIn()));
    const mutedWork = this.workFor(() => valuesOf(source).pipe(take(1), ignoreElements()));
    pipeline
      .execute(this.workFor(source), {
        ...invocation,
        asWork,
        mutedWork,
        isSubscription: true,
        signal: this.caller.signal,
      })
      .finally(() => (this.state = 'settled'))
      .then(
        () => subscriber.complete(),
        (error: unknown) => subscriber.error(error),
      );
  }

  private workFor(source: () => unknown): Work<void> {
    return ({ signal }) => {
      const values = valuesOf(source).pipe(
        takeUntil(merge(this.hasEnough, fromEvent(signal, 'abort'))),
        finalize(() => (this.state = 'waiting')),
      );
      return new Promise((complete, error) => values.subscribe({ next: (value) => this.send(value), error, complete }));
    };
  }

  private send(value: unknown): void {
    this.state = 'flowing';
    this.emit(value);
  }

  /** Leaving after a value, as `firstValueFrom` does, is a success. As an abort, a breaker would see only failures. */
  private leave(): void {
    if (this.state === 'flowing') this.hasEnough.next();
    else if (this.state === 'waiting') this.caller.abort();
  }
}

function valuesOf(source: () => unknown): Observable<unknown> {
  return defer(() => unwrapped(source()));
}

/** What stands in for an Observable may be one too. Anything else is one value, even an array. */
function asStream(answer: unknown): Observable<unknown> {
  return isObservable(answer) ? answer : from(Promise.resolve(answer));
}

/** A decorator below ours may have made the method `async`, as Nest 10's `@GrpcStreamMethod` does. */
function unwrapped(returned: unknown): ObservableInput<unknown> {
  return returned instanceof Promise ? from(returned).pipe(mergeMap(asStream)) : (returned as ObservableInput<unknown>);
}
