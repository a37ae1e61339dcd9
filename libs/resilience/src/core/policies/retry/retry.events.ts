import type { LogLine } from '../../engine/events.js';
import { describeError } from '../../failure/describe-error.js';
import { formatDuration } from '../../time/duration.js';

declare module '../../engine/events.js' {
  interface PolicyEvents {
    retry: MethodRetryEvent;
  }
}

/** Published for every failed attempt under a retry, the last one too. */
export class MethodRetryEvent {
  readonly type = 'retry';
  /** No further attempt follows. */
  readonly last: boolean;

  constructor(
    readonly method: string,
    /** From 1. */
    readonly attempt: number,
    /** What was thrown or, under `whenResult`, returned. */
    readonly error: unknown,
    /** The wait before the next attempt; undefined after the last. */
    readonly delayMs: number | undefined,
  ) {
    this.last = delayMs === undefined;
  }

  /** @internal */
  toLogLine(): LogLine | undefined {
    const { method, attempt, delayMs } = this;
    // A call that is not retried at all is the caller's to log; an open circuit would fill the log with them.
    if (attempt === 1 && delayMs === undefined) return undefined;

    const error = describeError(this.error);
    const next = delayMs === undefined ? 'giving up' : `retrying in ${formatDuration(delayMs)}`;
    return {
      level: 'warn',
      source: `the retry of ${method}`,
      message: `${method} attempt ${attempt} failed (${error}); ${next}`,
      fields: { policy: method, attempt, delayMs, failure: error },
    };
  }
}
