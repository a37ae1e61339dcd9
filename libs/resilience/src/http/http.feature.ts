import { HttpClientFactory } from './http-client.factory.js';
import { HttpClientsModule } from './inject-http-client.decorator.js';
import { RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/tokens.js';
import { type Feature, provideClass } from '../nest/feature.js';

export function httpFeature(): Feature {
  const providers = [provideClass(HttpClientFactory, RESILIENCE_CONFIG, RESILIENCE_OPTIONS)];
  return { imports: [HttpClientsModule], providers, exports: [HttpClientFactory] };
}
