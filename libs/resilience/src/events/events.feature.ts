import type { LoadedConfig } from '../config/load-config.js';
import { BoundedLog } from './bounded-log.js';
import type { AppOptions } from '../nest/module-options.js';
import { ResilienceEvents } from './resilience-events.js';
import { type Feature, RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/feature.js';

/** The app's events, and the log that is written from them. */
export function eventsFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, RESILIENCE_OPTIONS, ResilienceEvents];
  const log = { provide: BoundedLog, inject, useFactory: createLog };
  return { providers: [ResilienceEvents, log], exports: [ResilienceEvents] };
}

function createLog({ settings }: LoadedConfig, { clock }: AppOptions, { events$ }: ResilienceEvents): BoundedLog {
  const log = new BoundedLog(clock, settings.tracing.enabled);
  events$.subscribe((event) => {
    const line = 'toLogLine' in event ? event.toLogLine() : undefined;
    if (line) log.write(line);
  });
  return log;
}
