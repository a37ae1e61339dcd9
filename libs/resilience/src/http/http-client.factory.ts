import { Logger } from '@nestjs/common';
import type { Dispatcher } from 'undici';
import type { LoadedConfig } from '../config/load-config.js';
import { isSameName } from '../config/spelling.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { HttpClient } from './http-client.js';

/** Makes one app's clients, and owns their connections. */
export class HttpClientFactory {
  private readonly names: string[] = [];
  private readonly agents: Dispatcher[] = [];

  constructor(
    private readonly config: LoadedConfig,
    private readonly options: ResilienceModuleOptions,
  ) {}

  async create(name: string): Promise<HttpClient> {
    const { http } = this.config.settings;
    const own = Object.entries(http.instances).find(([written]) => isSameName(written, name))?.[1];
    const { enabled, baseUrl, connectTimeout, readTimeout } = { ...http, ...own };
    let given = this.options.dispatchers?.[name] as Dispatcher | Promise<Dispatcher> | undefined;
    const dispatcher = async (): Promise<Dispatcher> => (given ??= this.createAgent(connectTimeout));
    this.names.push(name);
    // Loading undici now keeps it out of the first call's time limit.
    if (enabled && own) await dispatcher();
    return new HttpClient({ name, enabled, baseUrl, readTimeout, dispatcher });
  }

  onModuleInit(): void {
    for (const [name, dispatcher] of Object.entries(this.options.dispatchers ?? {})) {
      // Passing over a misspelt name would send the requests without their proxy or certificate.
      if (!this.names.includes(name)) throw new Error(`dispatchers.${name} fits no client of @InjectHttpClient.`);
      if (!(dispatcher as Partial<Dispatcher>)?.dispatch)
        throw new TypeError(`dispatchers.${name} must be an undici dispatcher.`);
    }
    for (const written of Object.keys(this.config.settings.http.instances)) {
      if (this.names.some((name) => isSameName(written, name))) continue;
      new Logger('Resilience').warn(`resilience.http.instances.${written} is not used by any @InjectHttpClient.`);
    }
  }

  async onApplicationShutdown(): Promise<void> {
    await Promise.all(this.agents.map((agent) => agent.destroy()));
  }

  private async createAgent(connectTimeout: number): Promise<Dispatcher> {
    const agent = new (await import('undici')).Agent({ connectTimeout });
    this.agents.push(agent);
    return agent;
  }
}
