import type { CircuitBreakerRegistry } from '../nest/policies/registries.js';
import type { HealthResult } from './health-result.js';

/** A Terminus indicator that shows each breaker's state. It is always up, or one outage would pull every pod. */
export class CircuitBreakerHealthIndicator {
  /** @internal */
  constructor(private readonly breakers: CircuitBreakerRegistry) {}

  check(key = 'circuitBreakers'): HealthResult {
    const states = this.breakers.all().map(({ name, state }) => [name, state]);
    return { [key]: { status: 'up', states: Object.fromEntries(states) } };
  }
}
