import { Logger } from '@nestjs/common';
import type { Dispatcher } from 'undici';
import { InstanceNames } from '../config/instance-names.js';
import type { LoadedConfig } from '../config/load-config.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { ClientConnections, type Route } from './connections.js';
import { HttpClient } from './http-client.js';
import { checkUndici } from './internals/global-dispatcher.js';

const INSTANCES = 'resilience.http.instances';

/** Makes one app's clients, and closes their connections with the app. */
export class HttpClientFactory {
  private readonly instanceNames: InstanceNames;
  private readonly connectionsByClient = new Map<string, ClientConnections>();

  constructor(
    private readonly config: LoadedConfig,
    private readonly options: ResilienceModuleOptions,
  ) {
    this.instanceNames = new InstanceNames(INSTANCES, config.settings.http.instances);
  }

  async create(name: string): Promise<HttpClient> {
    const { http, propagation } = this.config.settings;
    const instanceName = this.instanceNames.use(name);
    const instance = instanceName === undefined ? undefined : http.instances[instanceName];
    const { enabled, baseUrl, connectTimeout, readTimeout, useEnvProxy } = { ...http, ...instance };
    const idempotent = instance?.idempotent ?? false;
    const isBuiltIn = this.config.origins.get('resilience.http.read-timeout')?.source === 'default';
    const hasBuiltInReadTimeout = isBuiltIn && instance?.readTimeout === undefined;

    const client = this.identify(name);
    const connections =
      this.connectionsByClient.get(client) ??
      new ClientConnections({ connectTimeout, useEnvProxy, dispatcher: this.dispatcherOf(client) });
    this.connectionsByClient.set(client, connections);
    // Now, so that loading undici is no part of the first call's time limit, and a bad proxy URL stops the start.
    if (enabled) await Promise.all([checkUndici(), connections.route()]);

    const route = (): Promise<Route> => connections.route();
    return new HttpClient({
      name,
      enabled,
      baseUrl,
      readTimeout,
      hasBuiltInReadTimeout,
      idempotent,
      propagates: propagation.enabled,
      route,
    });
  }

  onModuleInit(): void {
    this.checkDispatchers();
    this.instanceNames.refuseSecondSpellings();
    this.warnOfUnusedInstances();
  }

  async onApplicationShutdown(): Promise<void> {
    const all = [...this.connectionsByClient.values()];
    await Promise.all(all.map((connections) => connections.close()));
  }

  /** All the spellings that fit one instance are one client. */
  private identify(name: string): string {
    return this.instanceNames.find(name) ?? name;
  }

  private dispatcherOf(client: string): Dispatcher | undefined {
    const { dispatchers = {} } = this.options;
    const [key, secondKey] = Object.keys(dispatchers).filter((name) => this.identify(name) === client);
    if (secondKey !== undefined) {
      throw new Error(`dispatchers.${key} and dispatchers.${secondKey} are for one client. Keep one.`);
    }
    return key === undefined ? undefined : (dispatchers[key] as Dispatcher);
  }

  private checkDispatchers(): void {
    for (const [name, dispatcher] of Object.entries(this.options.dispatchers ?? {})) {
      // Passing over a misspelt name would send the requests without their proxy or certificate.
      if (!this.connectionsByClient.has(this.identify(name))) {
        throw new Error(`dispatchers.${name} fits no client of @InjectHttpClient.`);
      }
      if (!(dispatcher as Partial<Dispatcher> | undefined)?.dispatch) {
        throw new TypeError(`dispatchers.${name} must be an undici dispatcher.`);
      }
    }
  }

  private warnOfUnusedInstances(): void {
    for (const path of this.instanceNames.unusedPaths(this.config)) {
      new Logger('Resilience').warn(`${path} is not used by any @InjectHttpClient.`);
    }
  }
}
