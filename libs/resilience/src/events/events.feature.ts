import type { LoadedConfig } from '../config/load-config.js';
import { BoundedLog } from './bounded-log.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { ResilienceEvents } from './resilience-events.js';
import { type Feature, RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/feature.js';

/** The app's events, and the log that is written from them. */
export function eventsFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, RESILIENCE_OPTIONS, ResilienceEvents];
  return {
    providers: [ResilienceEvents, { provide: BoundedLog, inject, useFactory: createLog }],
    exports: [ResilienceEvents],
  };
}

function createLog(
  { settings }: LoadedConfig,
  { clock }: ResilienceModuleOptions,
  { events$ }: ResilienceEvents,
): BoundedLog {
  const log = new BoundedLog(clock, { withFields: settings.tracing.enabled });
  events$.subscribe((event) => {
    const line = 'toLogLine' in event ? event.toLogLine() : undefined;
    if (line) log.write(line);
  });
  return log;
}
