import type { CircuitBreakerRegistry } from '../registry/registries.js';
import type { Shutdown } from '../lifecycle/shutdown.js';
import type { Warmup } from '../warmup/warmup.js';

type HealthResult = Record<string, { status: 'up' | 'down'; [detail: string]: unknown }>;

/** Terminus indicators, for an app with its own health controller. Each result goes under `key`. */
export class ResilienceHealthIndicator {
  /** @internal */
  constructor(
    private readonly warmup: Warmup | undefined,
    private readonly shutdown: Shutdown,
    private readonly breakers: CircuitBreakerRegistry,
  ) {}

  /** Down until every pool is warm, and says why. */
  checkWarmup(key = 'warmup'): HealthResult {
    const { passed = true, pools = [] } = this.warmup ?? {};
    return { [key]: { status: passed ? 'up' : 'down', pools: Object.fromEntries(pools) } };
  }

  /** Down once the app begins to shut down, while it still serves. */
  checkShutdown(key = 'shutdown'): HealthResult {
    return { [key]: { status: this.shutdown.begun.aborted ? 'down' : 'up' } };
  }

  /** Shows each breaker's state. It is always up: one provider's outage must not take every pod out of service. */
  checkCircuitBreakers(key = 'circuitBreakers'): HealthResult {
    const states = this.breakers.all().map(({ name, state }) => [name, state]);
    return { [key]: { status: 'up', states: Object.fromEntries(states) } };
  }
}
