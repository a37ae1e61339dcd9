import type { Dispatcher } from 'undici';
import { createEnvProxyAgent } from './env-proxy.js';
import { appsGlobalDispatcher, isMock } from './global-dispatcher.js';
import type { Route } from './route.js';

interface ConnectionSettings {
  readonly connectTimeout: number;
  readonly useEnvProxy: boolean;
  /** The client's entry in `forRoot({ dispatchers })`. */
  readonly dispatcher: Dispatcher | undefined;
}

/** Chooses the way out for each request of one client, and owns the agent that it makes for that. */
export class ClientConnections {
  private ownAgent: Promise<Dispatcher> | undefined;

  constructor(private readonly settings: ConnectionSettings) {}

  /** Asked for each request, since a test sets its `MockAgent` long after the app has started. */
  async route(): Promise<Route> {
    const { dispatcher, useEnvProxy, connectTimeout } = this.settings;
    if (dispatcher) return { dispatcher, isForeign: true };

    const globalDispatcher = appsGlobalDispatcher();
    // A mock never connects, and its delays would read as connect timeouts.
    if (globalDispatcher && isMock(globalDispatcher)) return { dispatcher: globalDispatcher };
    if (useEnvProxy) return { dispatcher: await this.agent(), connectTimeout };
    if (globalDispatcher) return { dispatcher: globalDispatcher, connectTimeout };
    return { dispatcher: await this.agent() };
  }

  async close(): Promise<void> {
    // Whoever asked for an agent that could not be made has had that error.
    const agent = await this.ownAgent?.catch(() => undefined);
    await agent?.destroy();
  }

  private agent(): Promise<Dispatcher> {
    const { useEnvProxy, connectTimeout } = this.settings;
    this.ownAgent ??= useEnvProxy ? createEnvProxyAgent(connectTimeout) : createDirectAgent(connectTimeout);
    return this.ownAgent;
  }
}

async function createDirectAgent(connectTimeout: number): Promise<Dispatcher> {
  const { Agent } = await import('undici');
  return new Agent({ connectTimeout });
}
