import { causes, propertyOf } from '../failure/causes.js';
import { systemClock, type Timer } from '../time/clock.js';
import type { Effects } from './effects.js';
import { type EnclosingCall, enclosingScopes, Scope, scopeStorage } from './scope.js';

export type Departure = 'deadline' | 'hang-up';
export type Dropped = 'request' | 'attempt' | 'retry' | 'hedge';

/** Another client's timer for the same deadline may fire this much before ours. */
const CLOCK_SLACK_MS = 5;

/** What a transport knows of a request. */
export interface Incoming {
  /** On the system clock, or Infinity. */
  readonly deadline: number;
  /** A GET or HEAD, whose running attempts can be aborted without harm. */
  readonly isRead: boolean;
  /** Whether this pipeline stands before the handler, so that the handler has not begun while it waits. */
  guardsHandler(pipelineName: string): boolean;
  errorFor(departure: Departure): Error;
  count(dropped: Dropped, departure: Departure): void;
}

/** Whoever sent the request that is being handled. To the calls of the handler, it is the outermost call. */
export class Caller implements EnclosingCall {
  effects: Effects | undefined = undefined;
  /** A retry under the request has given up, here or in a service that it called. */
  retryGaveUp = false;
  /** The request was dropped before its handler began. */
  wasRefused = false;
  private readonly scope = new Scope(1, this, scopeStorage.getStore(), systemClock);
  private hasHungUp = false;
  private timer: Timer | undefined = undefined;
  private waiters: Set<(departure: Departure) => void> | undefined = undefined;

  constructor(readonly incoming: Incoming) {}

  /** An effect is done or uncertain, so the handler may finish what it began, whether or not anybody waits. */
  get isCommitted(): boolean {
    return this.effects?.any !== undefined;
  }

  get timeLeft(): number {
    return this.isCommitted ? Infinity : this.incoming.deadline - systemClock.now();
  }

  /** Why nothing should begin for this caller `delayMs` from now. */
  departure(delayMs = 0): Departure | undefined {
    if (this.timeLeft <= delayMs) return 'deadline';
    return this.hasHungUp && !this.isCommitted ? 'hang-up' : undefined;
  }

  /** Whether a retry or a hedge must not begin `delayMs` from now. It counts the one that is dropped. */
  drops(work: Dropped, delayMs = 0): boolean {
    const departure = this.departure(delayMs);
    if (departure) this.incoming.count(work, departure);
    return departure !== undefined;
  }

  run<T>(handler: () => T): T {
    if (this.incoming.isRead) this.watchDeadline();
    return scopeStorage.run(this.scope, handler);
  }

  /** The error for a request whose handler will not begin. */
  refuse(departure: Departure): Error {
    this.wasRefused = true;
    this.incoming.count('request', departure);
    return this.incoming.errorFor(departure);
  }

  /** Calls `waiter` if the caller leaves. Returns the function that cancels this. */
  onDeparture(waiter: (departure: Departure) => void): () => void {
    const waiters = (this.waiters ??= new Set());
    waiters.add(waiter);
    this.watchDeadline();
    return () => void waiters.delete(waiter);
  }

  hangUp(): void {
    this.hasHungUp = true;
    this.checkDeparture();
  }

  /** Ends the waits that are for a caller who has left, and the running attempts of a read. */
  checkDeparture(): void {
    const departure = this.departure();
    if (!departure) return;
    const waiters = this.waiters ?? [];
    this.waiters = undefined;
    for (const waiter of waiters) waiter(departure);

    const { scope, incoming } = this;
    if (!incoming.isRead || !scope.isAwaited) return;
    scope.interrupt(incoming.errorFor(departure));
    scope.abortSignal();
    if (scope.hasStoppedCall) incoming.count('attempt', departure);
  }

  /** Whether the deadline, which we passed on, may have caused this error. A service in between can turn it into any. */
  isToBlameFor(error: unknown): boolean {
    if (systemClock.now() < this.incoming.deadline - CLOCK_SLACK_MS) return false;
    return !causes(error).some((link) => propertyOf(link, 'name') === 'TimeLimitExceededError');
  }

  /** Whatever the handler has left running is no longer the caller's. */
  end(): void {
    this.timer?.cancel();
    this.waiters = undefined;
    this.scope.endWork();
    this.scope.close();
  }

  private watchDeadline(): void {
    const { deadline } = this.incoming;
    if (deadline === Infinity) return;
    this.timer ??= systemClock.setTimer(() => this.checkDeparture(), deadline - systemClock.now());
  }
}

/** The caller of the request under which this scope runs. There is one only with `resilience.propagation` on. */
export function callerOf(innermost: Scope | undefined): Caller | undefined {
  if (!innermost) return undefined;
  for (const { call } of enclosingScopes(innermost)) if (call instanceof Caller) return call;
  return undefined;
}
