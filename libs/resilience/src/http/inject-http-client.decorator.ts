import { Inject } from '@nestjs/common';
import { provideHttpClient } from './http-clients.module.js';

/** Injects the `HttpClient` that `resilience.http.instances.<name>` configures. */
export function InjectHttpClient(name: string): PropertyDecorator & ParameterDecorator {
  return Inject(getHttpClientToken(name));
}

/** A client's injection token, for a factory's `inject` or a test's `overrideProvider`. */
export function getHttpClientToken(name: string): string {
  if (typeof name !== 'string' || name === '') {
    throw new TypeError("An HTTP client needs a name, as in @InjectHttpClient('sms').");
  }
  return provideHttpClient(name);
}
