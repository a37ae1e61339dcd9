import type { LoadedConfig } from '../config/load-config.js';
import { HttpClientFactory } from '../http/http-client.factory.js';
import { HttpClientsModule } from '../http/http-clients.module.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/tokens.js';
import type { Feature } from './feature.js';

export function httpFeature(): Feature {
  return {
    imports: [HttpClientsModule],
    providers: [
      {
        provide: HttpClientFactory,
        inject: [RESILIENCE_CONFIG, RESILIENCE_OPTIONS],
        useFactory: ({ settings }: LoadedConfig, { dispatchers }: ResilienceModuleOptions) =>
          new HttpClientFactory(settings.http, dispatchers),
      },
    ],
    exports: [HttpClientFactory],
  };
}
