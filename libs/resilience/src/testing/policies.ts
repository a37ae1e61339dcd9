import type { INestApplicationContext } from '@nestjs/common';
import type { CircuitState } from '../core/index.js';
import { PipelineCatalog } from '../nest/policies/pipeline-catalog.js';

type App = Pick<INestApplicationContext, 'get'>;

/** Has every retry of this app or testing module follow at once. Time limits still run on the real clock. */
export function skipRetryWaits(app: App): void {
  app.get(PipelineCatalog, { strict: false }).tracker.retries = 'at once';
}

/** Puts a breaker in a state, from which it goes on as usual. */
export function setCircuitState(app: App, name: string, state: CircuitState): void {
  app.get(PipelineCatalog, { strict: false }).policy('circuitBreaker', name).operate(state);
}
