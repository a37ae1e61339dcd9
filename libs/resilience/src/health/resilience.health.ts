import type { CircuitBreakerRegistry } from '../registry/registries.js';
import type { Shutdown } from '../lifecycle/shutdown.js';
import type { WarmupService } from '../warmup/warmup.service.js';

type HealthResult = Record<string, { status: 'up' | 'down'; [detail: string]: unknown }>;

/** Terminus indicators, for an app with its own health controller. Each result goes under `key`. */
export class ResilienceHealthIndicator {
  /** @internal */
  constructor(
    private readonly warmup: WarmupService,
    private readonly shutdown: Shutdown,
    private readonly breakers: CircuitBreakerRegistry,
  ) {}

  /** Down until every pool is warm, and says why. */
  checkWarmup(key = 'warmup'): HealthResult {
    const status = this.warmup.passed ? 'up' : 'down';
    const pools = Object.fromEntries(this.warmup.pools);
    return { [key]: { status, pools } };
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
