import { PolicyError } from '../../engine/policy.error.js';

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
