import { Logger } from '@nestjs/common';
import type { Dispatcher } from 'undici';
import { isOnlyInDefaults, type LoadedConfig } from '../config/load-config.js';
import { isSameName } from '../config/spelling.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { ClientConnections } from './connection/client-connections.js';
import { HttpClient } from './http-client.js';

/** Makes one app's clients, and closes their connections with the app. */
export class HttpClientFactory {
  private readonly connectionsByClient = new Map<string, ClientConnections>();

  constructor(
    private readonly config: LoadedConfig,
    private readonly options: ResilienceModuleOptions,
  ) {}

  async create(name: string): Promise<HttpClient> {
    const { http } = this.config.settings;
    const instanceName = Object.keys(http.instances).find((written) => isSameName(written, name));
    const instance = instanceName === undefined ? undefined : http.instances[instanceName];
    const { enabled, baseUrl, connectTimeout, readTimeout, useEnvProxy } = { ...http, ...instance };

    const dispatcher = this.options.dispatchers?.[name] as Dispatcher | undefined;
    const connections = new ClientConnections({ connectTimeout, useEnvProxy, dispatcher });
    this.connectionsByClient.set(name, connections);
    // Now, so that loading undici is no part of the first call's time limit, and a bad proxy URL stops the start.
    if (enabled && (instance || useEnvProxy)) await connections.route();

    return new HttpClient({ name, enabled, baseUrl, readTimeout, route: () => connections.route() });
  }

  onModuleInit(): void {
    this.checkDispatchers();
    this.warnOfUnusedInstances();
  }

  async onApplicationShutdown(): Promise<void> {
    const all = [...this.connectionsByClient.values()];
    await Promise.all(all.map((connections) => connections.close()));
  }

  private checkDispatchers(): void {
    for (const [name, dispatcher] of Object.entries(this.options.dispatchers ?? {})) {
      // Passing over a misspelt name would send the requests without their proxy or certificate.
      if (!this.connectionsByClient.has(name)) {
        throw new Error(`dispatchers.${name} fits no client of @InjectHttpClient.`);
      }
      if (!(dispatcher as Partial<Dispatcher> | undefined)?.dispatch) {
        throw new TypeError(`dispatchers.${name} must be an undici dispatcher.`);
      }
    }
  }

  private warnOfUnusedInstances(): void {
    const clients = [...this.connectionsByClient.keys()];
    for (const instance of Object.keys(this.config.settings.http.instances)) {
      const path = `resilience.http.instances.${instance}`;
      const isUsed = clients.some((client) => isSameName(instance, client));
      if (isUsed || isOnlyInDefaults(this.config, path)) continue;
      new Logger('Resilience').warn(`${path} is not used by any @InjectHttpClient.`);
    }
  }
}
