import type { Shutdown } from '../nest/shutdown.js';
import type { HealthResult } from './health-result.js';

/** A Terminus indicator that goes down when the app begins to shut down, while it still serves. */
export class ShutdownHealthIndicator {
  /** @internal */
  constructor(private readonly shutdown: Shutdown) {}

  check(key = 'shutdown'): HealthResult {
    return { [key]: this.shutdown.begun ? { status: 'down', reason: 'Shutting down' } : { status: 'up' } };
  }
}
