import type { INestApplicationContext } from '@nestjs/common';
import type { CircuitState } from '../core/index.js';
import { PipelineCatalog } from '../registry/pipeline-catalog.js';

type App = Pick<INestApplicationContext, 'get'>;

/** Has every retry of this app or testing module follow at once. Time limits still run on the real clock. */
export function skipRetryWaits(app: App): void {
  catalogOf(app, 'skipRetryWaits').tracker.skipsSleeps = true;
}

/** Puts a breaker in a state, from which it goes on as usual. */
export function setCircuitState(app: App, name: string, state: CircuitState): void {
  catalogOf(app, 'setCircuitState').policy('circuitBreaker', name).operate(state);
}

function catalogOf(app: App, helper: string): PipelineCatalog {
  if (typeof app?.get !== 'function') {
    throw new TypeError(
      `${helper} takes an app or a compiled testing module: ` +
        `const app = await Test.createTestingModule({ … }).compile(); ${helper}(app).`,
    );
  }
  try {
    return app.get(PipelineCatalog, { strict: false });
  } catch (cause) {
    throw new Error(`${helper} found no policies in this app. Add ResilienceModule.forRoot() to its imports.`, {
      cause,
    });
  }
}
