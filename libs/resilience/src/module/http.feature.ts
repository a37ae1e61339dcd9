import { HttpClientFactory } from '../http/http-client.factory.js';
import { HttpClientsModule } from '../http/inject-http-client.decorator.js';
import { RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/tokens.js';
import { type Feature, provideClass } from './feature.js';

export function httpFeature(): Feature {
  const providers = [provideClass(HttpClientFactory, RESILIENCE_CONFIG, RESILIENCE_OPTIONS)];
  return { imports: [HttpClientsModule], providers, exports: [HttpClientFactory] };
}
