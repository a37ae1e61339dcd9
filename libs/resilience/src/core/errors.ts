import { formatDuration } from './time/duration.js';

/** Extend this for failures that no retry can mend, such as a bad phone number. */
export class PermanentError extends Error {
  /** The mark that `classify` reads, since `instanceof` fails across two copies of a package. */
  declare readonly permanent: true;

  constructor(message?: string, options?: { cause?: unknown }) {
    super(message, options);
    this.name = new.target.name;
  }
}
Object.defineProperty(PermanentError.prototype, 'permanent', { value: true });

// Inherits from `Error` without running its constructor, which alone would be a third of the cost of a refusal.
const StacklessError = Object.assign(function () {}, { prototype: Error.prototype }) as unknown as new () => Error;

/** Has no stack: one would mostly show a timer or a queue, and would cost most when an outage is on. */
abstract class PolicyError extends StacklessError {
  constructor(
    override name: string,
    /** The name of the policy that ended the call. */
    readonly policy: string,
    override message: string,
    override stack = `${name}: ${message}`,
  ) {
    super();
  }
}

/** The breaker refused the call, which was not made. */
export class CircuitOpenError extends PolicyError {
  constructor(
    policy: string,
    /** How long until the breaker may admit a call again. */
    readonly retryAfterMs: number,
  ) {
    super('CircuitOpenError', policy, `Circuit breaker "${policy}" is open.`);
  }
}

const CONCURRENCY_REFUSALS = {
  'queue-full': 'every slot is taken and its queue is full',
  'max-wait': 'no slot came free within maxWait',
  abandoned: 'its slots are held by abandoned calls whose work has not ended',
  're-entry': 're-entry would deadlock, since every holder would be waiting on a nested call to the same limit',
};

/** The concurrency limit refused the call, which was not made. */
export class ConcurrencyLimitExceededError extends PolicyError {
  constructor(
    policy: string,
    readonly reason: 'queue-full' | 'max-wait' | 'abandoned' | 're-entry' = 'queue-full',
  ) {
    super(
      'ConcurrencyLimitExceededError',
      policy,
      `Concurrency limit "${policy}" refused the call: ${CONCURRENCY_REFUSALS[reason]}.`,
    );
  }
}

/** The rate limit refused the call, which was not made. */
export class RateLimitExceededError extends PolicyError {
  constructor(
    policy: string,
    /** How long the call would have waited for its token. */
    readonly retryAfterMs: number,
  ) {
    super('RateLimitExceededError', policy, `Rate limit "${policy}" refused the call: its wait would pass maxWait.`);
  }
}

/** An attempt took too long. Its work may still be running. */
export class TimeLimitExceededError extends PolicyError {
  constructor(
    policy: string,
    readonly durationMs: number,
  ) {
    super('TimeLimitExceededError', policy, `Time limit "${policy}" expired after ${formatDuration(durationMs)}.`);
  }
}
