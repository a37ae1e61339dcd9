import { type Feature, provideClass, RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/feature.js';
import { AppProviders } from '../nest/internals/app-providers.js';
import { HttpClientFactory } from './http-client.factory.js';
import { HttpServices } from './http-services.js';
import { HttpClientsModule } from './inject-http-client.decorator.js';

export function httpFeature(): Feature {
  const providers = [
    provideClass(HttpClientFactory, RESILIENCE_CONFIG, RESILIENCE_OPTIONS),
    provideClass(HttpServices, RESILIENCE_CONFIG, AppProviders),
  ];
  return { imports: [HttpClientsModule], providers, exports: [HttpClientFactory] };
}
