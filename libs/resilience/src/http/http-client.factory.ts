import { Logger } from '@nestjs/common';
import type { Agent } from 'undici';
import type { ResilienceSettings } from '../config/index.js';
import { printable } from '../config/secrets.js';
import { isSameName } from '../config/spelling.js';
import { type Dispatcher, HttpClient } from './http-client.js';

type HttpSettings = ResilienceSettings['http'];

/** Makes one app's clients, and owns their connections. */
export class HttpClientFactory {
  private readonly names = new Set<string>();
  private readonly agents = new Map<string, Promise<Agent>>();

  constructor(
    private readonly settings: HttpSettings,
    private readonly dispatchers: Record<string, object> = {},
  ) {}

  create(name: string): HttpClient {
    const { baseUrl, readTimeout = this.settings.readTimeout } = this.instanceOf(name) ?? {};
    this.names.add(name);
    return new HttpClient({ name, baseUrl, readTimeout, dispatcher: () => this.dispatcherOf(name) });
  }

  async onModuleInit(): Promise<void> {
    for (const [name, dispatcher] of Object.entries(this.dispatchers)) {
      // Passing over a misspelt name would send the requests without their proxy or certificate.
      if (!this.names.has(name)) {
        throw new Error(`dispatchers.${name} fits no client: nothing asks for @InjectHttpClient('${name}').`);
      }
      if (typeof (dispatcher as Partial<Dispatcher> | undefined)?.dispatch !== 'function') {
        throw new TypeError(
          `dispatchers.${name} must be an undici dispatcher, such as an Agent or a ProxyAgent.`,
        );
      }
    }
    for (const written of Object.keys(this.settings.instances)) {
      if ([...this.names].some((name) => isSameName(written, name))) continue;
      new Logger('Resilience').warn(
        `resilience.http.instances.${printable(written)} is not used by any @InjectHttpClient.`,
      );
    }
    // Loading undici now keeps it out of the first call's time limit.
    const configured = [...this.names].filter((name) => this.instanceOf(name));
    if (this.settings.enabled) await Promise.all(configured.map((name) => this.dispatcherOf(name)));
  }

  async onApplicationShutdown(): Promise<void> {
    await Promise.all([...this.agents.values()].map(async (agent) => (await agent).destroy()));
  }

  private instanceOf(name: string): HttpSettings['instances'][string] | undefined {
    return Object.entries(this.settings.instances).find(([written]) => isSameName(written, name))?.[1];
  }

  private async dispatcherOf(name: string): Promise<Dispatcher> {
    if (!this.settings.enabled) {
      throw new Error(`HTTP client "${name}" did not send the request: resilience.http.enabled is false.`);
    }
    if (Object.hasOwn(this.dispatchers, name)) return this.dispatchers[name] as Dispatcher;
    if (!this.agents.has(name)) this.agents.set(name, this.createAgent(name));
    return (await this.agents.get(name)) as Dispatcher;
  }

  private async createAgent(name: string): Promise<Agent> {
    const { connectTimeout = this.settings.connectTimeout } = this.instanceOf(name) ?? {};
    const { Agent } = await import('undici');
    return new Agent({ connectTimeout });
  }
}
