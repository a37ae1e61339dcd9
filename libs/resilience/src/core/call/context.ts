import { AsyncLocalStorage } from 'node:async_hooks';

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
  /** @internal The attempt's number, where something other than a retry counts them, as jobs do. */
  attempt?: number;
}

/** @internal */
export const attemptStorage = new AsyncLocalStorage<(AttemptContext & { working: boolean }) | undefined>();

/** The attempt that the calling code runs under. Undefined outside one, and once its work has ended. */
export function currentAttempt(): AttemptContext | undefined {
  const attempt = attemptStorage.getStore();
  return attempt?.working ? attempt : undefined;
}

/** @internal Runs `work` as part of no attempt, so that nothing aborts it along with the current one. */
export function detached<T>(work: () => T): T {
  return attemptStorage.run(undefined, work);
}
