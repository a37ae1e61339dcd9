import { PolicyError } from '../../engine/policy.error.js';
import { formatDuration } from '../../time/duration.js';

/** An attempt took too long. Its work may still be running. */
export class TimeLimitExceededError extends PolicyError {
  constructor(
    policy: string,
    readonly durationMs: number,
  ) {
    super('TimeLimitExceededError', policy, `Time limit "${policy}" expired after ${formatDuration(durationMs)}.`);
  }
}
