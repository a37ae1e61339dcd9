import type { Classifiers } from '../failure/classifier.js';
import { failureOf } from '../failure/classify.js';
import { isUncertain } from '../failure/failure.js';
import { isMarkedUncertain } from '../failure/uncertain-errors.js';
import type { Call, Owner, Run, RunResult } from './call.js';
import type { Effect } from './effects.js';
import type { Scope } from './scope.js';

/** Makes a run of all that lies inside a strategy: further strategies, the guards and the work. */
export type Inner = (call: Call, owner: Owner, attempt: number) => Run;

/** A policy that decides how many attempts a call gets, and what its caller receives. */
export type Strategy = (inner: Inner) => Inner;

/** A base for a strategy that has one run going at a time. */
export abstract class SequentialRun implements Run, Owner {
  /** Kept, since an abort may come before the start or between two runs: from a listener, say. */
  protected aborted: { reason: unknown } | undefined = undefined;
  private current: Run | undefined = undefined;

  abstract start(): void;

  abstract conclude(result: RunResult): void;

  abort(reason: unknown): void {
    this.aborted ??= { reason };
    this.current?.abort(reason);
  }

  windDown(): void {
    this.current?.windDown();
  }

  admit(effect: Effect, scope: Scope): void {
    this.current?.admit?.(effect, scope);
  }

  protected begin(run: Run): void {
    this.current = run;
    if (this.aborted) run.abort(this.aborted.reason);
    run.start();
  }
}

/** Whether a run that did not succeed may have happened, with no answer to say so. */
export function leavesDoubt({ outcome, value, scope }: RunResult, classifiers: Classifiers): boolean {
  // An abort's reason is the caller's, and may carry the mark of another call.
  if (outcome === 'aborted') return scope !== undefined;
  return scope ? isUncertain(failureOf(value, classifiers)) : isMarkedUncertain(value);
}
