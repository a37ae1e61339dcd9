import type { LoadedConfig } from '../config/load-config.js';
import { systemClock } from '../core/time/clock.js';
import { Metrics } from '../metrics/metrics.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { ConfigReloader, type ReloadResult } from '../registry/config-reloader.js';
import { PipelineCatalog } from '../registry/pipeline-catalog.js';
import {
  type Feature,
  provideClass,
  RESILIENCE_CONFIG as CONFIG,
  RESILIENCE_OPTIONS as OPTIONS,
} from '../nest/feature.js';

const WATCHER = Symbol('ConfigWatcher');

export function reloadFeature(): Feature {
  const providers = [
    provideClass(ConfigReloader, CONFIG, OPTIONS, PipelineCatalog),
    { provide: WATCHER, inject: [CONFIG, OPTIONS, ConfigReloader, Metrics], useFactory: watch },
  ];
  return { providers };
}

async function watch(
  { settings, possibleFiles }: LoadedConfig,
  { clock = systemClock }: ResilienceModuleOptions,
  reloader: ConfigReloader,
  metrics: Metrics,
): Promise<object | undefined> {
  publishStatus(metrics, reloader);
  if (!settings.reload.enabled) return undefined;

  const { FileWatcher } = await import('./file-watcher.js');
  return new FileWatcher(possibleFiles, clock, () => reloader.reload());
}

/** An app that has never reloaded has no such series. */
function publishStatus(metrics: Metrics, reloader: ConfigReloader): void {
  const gauge = (name: string, help: string, valueOf: (last: ReloadResult) => number): void =>
    metrics.gauge(name, help, [], () => (reloader.last ? [[{}, valueOf(reloader.last)]] : []), 'max');

  gauge('resilience_config_reload_failed', '1 while the last reload was refused.', ({ error }) => (error ? 1 : 0));
  gauge(
    'resilience_config_restart_needed',
    'Changed settings that need a restart.',
    ({ needRestart }) => needRestart.length,
  );
}
