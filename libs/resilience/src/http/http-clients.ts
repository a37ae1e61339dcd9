import { Global, Inject, Logger, Module, type Provider } from '@nestjs/common';
import type { Dispatcher } from 'undici';
import { InstanceNames } from '../config/instance-names.js';
import type { LoadedConfig } from '../config/load-config.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import type { Connections } from './connections.js';
import { HttpClient, notSent } from './http-client.js';

/** @internal The clients that the loaded code names. They are common to the process, and each app makes its own. */
export const httpClientNames = new Set<string>();
const providers: Provider[] = [];

/** @internal Nest reads this list when an app is created, by which time all its files are imported. */
@Global()
@Module({ providers, exports: providers })
export class HttpClientsModule {}

/** Injects the `HttpClient` that `resilience.http.instances.<name>` configures. */
export function InjectHttpClient(name: string): PropertyDecorator & ParameterDecorator {
  return Inject(getHttpClientToken(name));
}

/** A client's injection token, for a factory's `inject` or a test's `overrideProvider`. */
export function getHttpClientToken(name: string): string {
  if (!name) throw new TypeError("An HTTP client needs a name, as in @InjectHttpClient('sms').");
  const provide = `HttpClient(${name})`;
  if (!httpClientNames.has(name)) {
    httpClientNames.add(name);
    providers.push({ provide, inject: [HttpClients], useFactory: (clients) => clients.create(name) });
  }
  return provide;
}

/** @internal Makes one app's clients, and closes their connections with the app. */
export class HttpClients {
  private readonly instanceNames: InstanceNames;
  private readonly connections: Connections[] = [];

  constructor(
    private readonly config: LoadedConfig,
    private readonly options: ResilienceModuleOptions,
  ) {
    this.instanceNames = new InstanceNames('resilience.http.instances', config.settings.http.instances);
  }

  async create(name: string): Promise<HttpClient> {
    const { http, propagation } = this.config.settings;
    const instanceName = this.instanceNames.find(name);
    const instance = instanceName === undefined ? undefined : http.instances[instanceName];
    const settings = { ...http, ...instance, name, dispatcher: this.dispatcherOf(name) };
    if (!settings.enabled)
      return new HttpClient(() => Promise.reject(notSent(name, 'resilience.http.enabled is false')));

    const { Connections } = await import('./connections.js');
    const { send } = await import('./send.js');
    const connections = new Connections(settings);
    this.connections.push(connections);

    const isBuiltIn = this.config.origins.get('resilience.http.read-timeout')?.source === 'default';
    const hasBuiltInReadTimeout = isBuiltIn && instance?.readTimeout === undefined;
    // It stays in the closure: a logger that prints a service must not print the credentials in a base URL.
    const client = { ...settings, connections, hasBuiltInReadTimeout, propagates: propagation.enabled };
    return new HttpClient((path, init) => send(client, path, init));
  }

  onModuleInit(): void {
    const clients = Array.from(httpClientNames, (name) => this.instanceNames.use(name) ?? name);
    for (const [name, dispatcher] of Object.entries(this.options.dispatchers ?? {})) {
      // Passing over a misspelt name would send the requests without their proxy or certificate.
      if (!clients.includes(this.identify(name)))
        throw new Error(`dispatchers.${name} fits no client of @InjectHttpClient.`);
      if (!(dispatcher as Dispatcher)?.dispatch)
        throw new TypeError(`dispatchers.${name} must be an undici dispatcher.`);
    }
    this.instanceNames.refuseSecondSpellings();
    for (const path of this.instanceNames.unusedPaths(this.config)) {
      new Logger('Resilience').warn(`${path} is not used by any @InjectHttpClient.`);
    }
  }

  async onApplicationShutdown(): Promise<void> {
    await Promise.all(this.connections.map((connections) => connections.close()));
  }

  /** All the spellings that fit one instance are one client. */
  private identify(name: string): string {
    return this.instanceNames.find(name) ?? name;
  }

  private dispatcherOf(client: string): Dispatcher | undefined {
    const { dispatchers = {} } = this.options;
    const [key, second] = Object.keys(dispatchers).filter((name) => this.identify(name) === this.identify(client));
    if (second) throw new Error(`dispatchers.${key} and dispatchers.${second} are for one client. Keep one.`);
    return key === undefined ? undefined : (dispatchers[key] as Dispatcher);
  }
}
