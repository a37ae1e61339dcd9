import type { Call, Owner, Run, RunResult } from './call.js';

/** Makes a run of all that lies inside a strategy: further strategies, the guards and the work. */
export type Inner = (call: Call, owner: Owner, attempt: number) => Run;

/** A policy that decides how many attempts a call gets, and what its caller receives. */
export type Strategy = (inner: Inner) => Inner;

/** A base for a strategy that has one run going at a time. */
export abstract class SequentialRun implements Run, Owner {
  /** Kept, since an abort may come between two runs: from a listener, say. */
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

  protected begin(run: Run): void {
    this.current = run;
    if (this.aborted) run.abort(this.aborted.reason);
    else run.start();
  }
}
