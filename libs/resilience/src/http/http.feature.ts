import type { LoadedConfig } from '../config/load-config.js';
import { type Feature, provideClass, RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/feature.js';
import { AppProviders } from '../nest/internals/app-providers.js';
import { HttpClients, HttpClientsModule } from './http-clients.js';

export function httpFeature(): Feature {
  const providers = [
    provideClass(HttpClients, RESILIENCE_CONFIG, RESILIENCE_OPTIONS),
    provideClass(HttpServices, RESILIENCE_CONFIG, AppProviders),
  ];
  return { imports: [HttpClientsModule], providers, exports: [HttpClients] };
}

/** Joins each `HttpService` of `@nestjs/axios` for as long as the app runs. */
class HttpServices {
  private readonly ejectors: (() => void)[] = [];

  constructor(
    private readonly config: LoadedConfig,
    private readonly providers: AppProviders,
  ) {}

  async onModuleInit(): Promise<void> {
    for (const axios of this.providers.axiosInstances()) {
      const { joinAxios } = await import('./axios.js');
      this.ejectors.push(joinAxios(axios as never, this.config.settings.propagation.enabled));
    }
  }

  onApplicationShutdown(): void {
    for (const eject of this.ejectors.splice(0)) eject();
  }
}
