import type { EffectJournal } from './effects.js';

/** What guarded work knows of the attempt that runs it. */
export interface AttemptContext {
  /** The nearest retry's attempt, from 1. */
  readonly attempt: number;
  /** Aborts when the attempt's time limit expires or its caller gives up. It is made when first read. */
  readonly signal: AbortSignal;
}

export type Work<T> = (context: AttemptContext) => T | PromiseLike<T>;

export interface ExecuteOptions {
  /** Ends a sleep, a queue wait or a running attempt at once, with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Whose state applies, in the policies that have `perKey`. */
  key?: string | number | undefined;
  /** @internal The attempt's number, where something other than a retry counts them, as jobs do. */
  attempt?: number;
  /** @internal The `this` of a decorated method. */
  self?: object | undefined;
  /** @internal The arguments of a decorated method. */
  args?: readonly unknown[];
  /** @internal Makes work of a function that stands in for the method, where that takes more than calling it. */
  asWork?: (standIn: () => unknown) => Work<unknown>;
  /** @internal The work with its reply held back, where that does not wait for the promise, as a stream's values do not. */
  mutedWork?: Work<unknown>;
  /** @internal Set by a rehearsal: the call waits neither between attempts nor for a rate limit. */
  skipsWaits?: boolean;
  /** @internal The work is a subscription, which may rightly never end. */
  isSubscription?: boolean;
  /** @internal Set when a stream is among the arguments. */
  input?: StreamInput | undefined;
  /** @internal Hears of every effect under the call. */
  journal?: EffectJournal | undefined;
}

/** @internal Arguments that only one attempt can read. */
export interface StreamInput {
  readonly isSpent: boolean;
  readonly mayBeHedged: boolean;
  argsForAttempt(): unknown[];
}

/** The object that user code gets. Its fields are truly private, so that it shows nothing else. */
export class Context implements AttemptContext {
  /** A controller costs more than all the rest of a call, so only work that reads the signal gets one. */
  #controller: AbortController | undefined;
  #aborted: { reason: unknown } | undefined;

  static abort(context: Context, reason: unknown): void {
    context.#aborted = { reason };
    context.#controller?.abort(reason);
  }

  static hasGivenSignal(context: Context): boolean {
    return context.#controller !== undefined;
  }

  constructor(readonly attempt: number) {}

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#aborted) this.#controller.abort(this.#aborted.reason);
    return this.#controller.signal;
  }
}
