import { HttpAdapterHost } from '@nestjs/core';
import { PipelineCatalog } from '../registry/pipeline-catalog.js';
import { Shutdown } from './shutdown.js';
import { Startup } from './startup.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import { type Feature, provideClass } from '../nest/feature.js';
import { FirstToStopModule } from './first-to-stop.module.js';

/** Knows when the app has started, and lets its work finish when it stops. */
export function lifecycleFeature(): Feature {
  return {
    imports: [FirstToStopModule],
    providers: [Startup, provideClass(Shutdown, RESILIENCE_CONFIG, PipelineCatalog, HttpAdapterHost)],
    exports: [Startup, Shutdown],
  };
}
