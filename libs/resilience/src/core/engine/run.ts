import type { Classifiers } from '../failure/classifier.js';
import { failureOf } from '../failure/classify.js';
import { isMarkedUncertain } from '../failure/uncertain-errors.js';
import type { Result } from './result.js';
import type { Scope } from './scope.js';

export interface RunResult extends Result {
  /** The scope of the attempt that gave the result. Undefined when that attempt's work never began. */
  readonly scope: Scope | undefined;
}

/** A part of a call that ends with one result: an attempt, a sleep, or a strategy's series of them. */
export interface Run {
  /** An attempt's scope, once its work has begun. */
  readonly scope?: Scope | undefined;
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

/** Whether a run that did not succeed may have had an effect. */
export function mayHaveHappened({ outcome, value, scope }: RunResult, classifiers: Classifiers): boolean {
  if (!scope) return isMarkedUncertain(value);
  if (outcome === 'aborted' || scope.effects?.any) return true;
  return failureOf(value, classifiers).mayHaveHappened;
}
