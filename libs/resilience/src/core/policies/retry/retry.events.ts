import type { LogLine } from '../../engine/events.js';
import { describeError } from '../../failure/describe-error.js';
import { formatDuration } from '../../time/duration.js';

declare module '../../engine/events.js' {
  interface PolicyEvents {
    retry: MethodRetryEvent;
    'nested-effect': NestedEffectEvent;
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

/** Published once for a call whose retry was stopped by, or repeats, a nested call that is not idempotent. */
export class NestedEffectEvent {
  readonly type = 'nested-effect';

  constructor(
    readonly method: string,
    /** The call under it that has `idempotent: false`. */
    readonly nested: string,
    readonly effect: 'uncertain' | 'succeeded',
    readonly retried: boolean,
  ) {}

  /** @internal */
  toLogLine(): LogLine {
    const { method, nested, effect, retried } = this;
    const happened = effect === 'succeeded' ? 'has succeeded' : 'may have had its effect';
    const verdict = retried ? 'is retried although' : 'is not retried, since';
    const advice = retried ? ` Check before calling it, or set idempotent: false on ${method}.` : '';
    return {
      level: 'warn',
      source: `the effects under ${method}`,
      message: `${method} ${verdict} ${nested}, which is not idempotent, ${happened}.${advice}`,
      fields: { policy: method, nested, effect, retried },
    };
  }
}
