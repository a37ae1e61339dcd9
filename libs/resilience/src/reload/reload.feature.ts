import type { LoadedConfig } from '../config/load-config.js';
import { systemClock } from '../core/time/clock.js';
import { Metrics } from '../metrics/metrics.js';
import { loadAppConfig } from '../nest/config.feature.js';
import { AppProviders } from '../nest/internals/app-providers.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { ConfigReloader, type ReloadResult } from '../registry/config-reloader.js';
import { PipelineCatalog } from '../registry/pipeline-catalog.js';
import { settingsOfApp } from '../registry/policy-settings.js';
import { RESILIENCE_CONFIG as CONFIG, RESILIENCE_OPTIONS as OPTIONS } from '../nest/tokens.js';
import type { Feature } from '../nest/feature.js';

const WATCHER = Symbol('ConfigWatcher');

interface Watcher {
  onApplicationBootstrap(): void;
  onModuleDestroy(): void;
}

export function reloadFeature(): Feature {
  const providers = [
    { provide: ConfigReloader, inject: [CONFIG, OPTIONS, PipelineCatalog, AppProviders], useFactory: createReloader },
    { provide: WATCHER, inject: [CONFIG, OPTIONS, ConfigReloader, Metrics], useFactory: watch },
  ];
  return { providers };
}

function createReloader(
  started: LoadedConfig,
  options: ResilienceModuleOptions,
  pipelines: PipelineCatalog,
  app: AppProviders,
): ConfigReloader {
  const reader = {
    load: () => loadAppConfig(options),
    settingsOf: (loaded: LoadedConfig) => settingsOfApp(loaded, app),
  };
  return new ConfigReloader(started, reader, pipelines);
}

async function watch(
  { settings, possibleFiles }: LoadedConfig,
  { clock = systemClock }: ResilienceModuleOptions,
  reloader: ConfigReloader,
  metrics: Metrics,
): Promise<Watcher | undefined> {
  publishStatus(metrics, reloader);
  if (!settings.reload.enabled) return undefined;

  const { FileWatcher } = await import('../config/file-watcher.js');
  const watcher = new FileWatcher(possibleFiles, clock, () => reloader.reload());
  return { onApplicationBootstrap: () => watcher.start(), onModuleDestroy: () => watcher.stop() };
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
