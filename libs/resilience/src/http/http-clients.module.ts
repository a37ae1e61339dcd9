import { Global, Module, type Provider } from '@nestjs/common';
import { HttpClientFactory } from './http-client.factory.js';

const providers: Provider[] = [];
const tokens: string[] = [];

/**
 * Provides every client that the loaded code names. Nest reads these lists when an app is created, by which time
 * all its files are imported. Only the names are common to the process: each app makes clients of its own.
 */
@Global()
@Module({ providers, exports: tokens })
export class HttpClientsModule {}

/** Adds the client to the apps that are created from now on, and gives its token. */
export function provideHttpClient(name: string): string {
  const token = `HttpClient(${name})`;
  if (!tokens.includes(token)) {
    tokens.push(token);
    providers.push({
      provide: token,
      inject: [HttpClientFactory],
      useFactory: (factory: HttpClientFactory) => factory.create(name),
    });
  }
  return token;
}
