import { PolicyError } from '../../engine/policy.error.js';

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
