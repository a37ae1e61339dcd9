import type { Result } from './result.js';
import type { Scope } from './scope.js';

export interface RunResult extends Result {
  /** The scope of the attempt that gave the result. Undefined when that attempt's work never began. */
  readonly scope: Scope | undefined;
}

/** A part of a call that ends with one result: an attempt, a sleep, or a strategy's series of them. */
export interface Run {
  start(): void;
  /** Ends it now. It may be called before `start`, and after the end. */
  abort(reason: unknown): void;
  /** The app is shutting down: let work that runs finish, but wait for no further attempt. */
  windDown(): void;
}

/** Who started a run. It gets the result once, in the caller's async context. */
export interface Owner {
  conclude(result: RunResult): void;
}
