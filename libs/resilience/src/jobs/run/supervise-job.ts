import type { Attempt } from '../../core/call/attempt.js';
import { createPipeline } from '../../core/index.js';

/** The `idempotent: false` calls that a run made, by name. */
export interface Effects {
  /** One that may have happened, or still runs. */
  readonly uncertain?: string | undefined;
  readonly succeeded?: string | undefined;
}

export interface SupervisedRun<T> {
  readonly result: Promise<T>;
  readonly effects: Effects;
  abort(reason: unknown): void;
}

const pipeline = createPipeline({ name: 'jobs' });

/** Runs `work` as an attempt, which `currentAttempt()` sees. */
export function supervise<T>(work: () => Promise<T>, { attempt }: { name: string; attempt: number }): SupervisedRun<T> {
  let running: Attempt | undefined;
  const result = pipeline.execute(
    (context) => {
      running = context as Attempt;
      return work();
    },
    { attempt },
  );
  return { result, effects: {}, abort: (reason) => running?.interrupt('aborted', reason) };
}
