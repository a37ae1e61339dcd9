import { Logger } from '@nestjs/common';
import { loadConfig, type LoadedConfig } from '../config/load-config.js';
import type { ResilienceModuleAsyncOptions, ResilienceModuleOptions } from './module-options.js';
import { RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from './tokens.js';
import type { Feature } from './feature.js';

/** The module's options, and the config that they lead to. */
export function configFeature({ imports, ...optionsFactory }: ResilienceModuleAsyncOptions): Feature {
  const providers = [
    { provide: RESILIENCE_OPTIONS, ...optionsFactory },
    { provide: RESILIENCE_CONFIG, inject: [RESILIENCE_OPTIONS], useFactory: readConfig },
  ];
  return { imports, providers };
}

function readConfig({ file, defaults, config }: ResilienceModuleOptions): LoadedConfig {
  const loaded = loadConfig({ file, defaults, config });
  for (const warning of loaded.warnings) new Logger('Resilience').warn(warning);
  return loaded;
}
