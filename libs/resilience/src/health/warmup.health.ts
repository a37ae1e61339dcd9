import type { WarmupService } from '../warmup/warmup.service.js';
import type { HealthResult } from './health-result.js';

/** A Terminus indicator that is down until every pool is warm, and says why. */
export class WarmupHealthIndicator {
  /** @internal */
  constructor(private readonly warmup: WarmupService) {}

  check(key = 'warmup'): HealthResult {
    const pools = this.warmup.tasks.map(({ name, warm, failure }) => [name, { warm, reason: failure }]);
    return { [key]: { status: this.warmup.passed ? 'up' : 'down', pools: Object.fromEntries(pools) } };
  }
}
