import { Global, Inject, Module, type Provider } from '@nestjs/common';
import { HttpClientFactory } from './http-client.factory.js';

const providers: Provider[] = [];
const tokens: string[] = [];

/**
 * @internal Provides every client that the loaded code names. Nest reads these lists when an app is created, by
 * which time all its files are imported. Only the names are common to the process: each app makes its own clients.
 */
@Global()
@Module({ providers, exports: tokens })
export class HttpClientsModule {}

/** @internal The clients that the loaded code names. */
export function httpClientNames(): string[] {
  return tokens.map((token) => token.slice('HttpClient('.length, -1));
}

/** Injects the `HttpClient` that `resilience.http.instances.<name>` configures. */
export function InjectHttpClient(name: string): PropertyDecorator & ParameterDecorator {
  return Inject(getHttpClientToken(name));
}

/** A client's injection token, for a factory's `inject` or a test's `overrideProvider`. */
export function getHttpClientToken(name: string): string {
  if (!name) throw new TypeError("An HTTP client needs a name, as in @InjectHttpClient('sms').");
  const token = `HttpClient(${name})`;
  if (!tokens.includes(token)) {
    tokens.push(token);
    providers.push({ provide: token, inject: [HttpClientFactory], useFactory: (factory) => factory.create(name) });
  }
  return token;
}
