import { Observable, type Observer, type Operator, Subject, Subscription } from 'rxjs';
import { callSafely } from '../core/call-safely.js';
import type { PolicyEvent } from '../core/index.js';

/** Published once when a job fails for good, in the process that ran its last attempt. */
export class JobFailedEvent {
  readonly type = 'job-failed';

  constructor(
    readonly id: string,
    /** The job's `type`: `Class.method` unless `@Job` sets it. */
    readonly jobType: string,
    readonly args: unknown[],
    /** What the last attempt threw. */
    readonly error: unknown,
    readonly attempts: number,
  ) {}
}

/** Published once, when a shutdown's delay has passed and its grace begins: the time to end endless streams and loops. */
interface ShutdownEvent {
  readonly type: 'shutdown';
}

export type ResilienceEvent = PolicyEvent | JobFailedEvent | ShutdownEvent;

/** rxjs rethrows a subscriber's error as an uncaught exception; a faulty listener must not end the process. */
class SafeObservable<T> extends Observable<T> {
  override lift<R>(operator?: Operator<T, R>): Observable<R> {
    return Object.assign(new SafeObservable<R>(), { source: this, operator });
  }

  override subscribe(
    listener?: Partial<Observer<T>> | ((value: T) => void) | null,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    if (listener instanceof Subscription) return super.subscribe(listener as Partial<Observer<T>>);
    const observer = typeof listener === 'object' && listener ? listener : { next: listener, error, complete };
    const next = (value: T): unknown => observer.next?.(value);
    const fail = (thrown: unknown): unknown => {
      if (!observer.error) throw thrown;
      return observer.error(thrown);
    };
    return super.subscribe({
      next: (value) => callSafely(next, value),
      error: (thrown: unknown) => callSafely(fail, thrown),
      complete: () => observer.complete?.(),
    });
  }
}

/** What happens to this app's calls and jobs: failed attempts, breakers changing state, jobs that failed. */
export class ResilienceEvents {
  private readonly subject = new Subject<ResilienceEvent>();
  readonly events$: Observable<ResilienceEvent> = new SafeObservable((subscriber) =>
    this.subject.subscribe(subscriber),
  );

  /** @internal */
  readonly publish = (event: ResilienceEvent): void => this.subject.next(event);
}
