import type { Dispatcher } from 'undici';
import { appsGlobalDispatcher, isMock } from './internals/global-dispatcher.js';

/** The way that one request takes out of the process. */
export interface Route {
  readonly dispatcher: Dispatcher;
  /** Set where the dispatcher does not keep the client's `connect-timeout` by itself. */
  readonly connectTimeout?: number;
  /** It came from `forRoot({ dispatchers })`, so it may be of another release of undici than `fetch` is. */
  readonly isForeign?: boolean;
}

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

/** undici's timers are coarse, and must not fire before the exact one that reports the timeout. */
const TIMER_SLACK_MS = 1000;

/** An agent that follows `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`. */
export async function createEnvProxyAgent(connectTimeout: number): Promise<Dispatcher> {
  checkProxyVariable('http_proxy');
  checkProxyVariable('https_proxy');

  const { EnvHttpProxyAgent, Pool } = await import('undici');
  // Without these, a tunnel that never opens would keep its socket for five minutes after its request has failed.
  const timeout = connectTimeout + TIMER_SLACK_MS;
  return new EnvHttpProxyAgent({
    connectTimeout: timeout,
    proxyTls: { timeout },
    requestTls: { timeout },
    clientFactory: (proxy, options) => new Pool(proxy, { ...options, headersTimeout: timeout }),
  });
}

/** undici's own error would not name the variable, and would quote its password. */
function checkProxyVariable(lowerCaseName: string): void {
  const name = process.env[lowerCaseName] === undefined ? lowerCaseName.toUpperCase() : lowerCaseName;
  const value = process.env[name];
  if (!value || isProxyUrl(value)) return;
  throw new Error(
    `resilience.http.use-env-proxy is on, so ${name} must be a URL such as http://proxy.example:3128, ` +
      'with its user and password percent-encoded.',
  );
}

function isProxyUrl(text: string): boolean {
  const hasBrokenEscape = /%(?![\da-f]{2})/i.test(text);
  return /^(https?|socks5?):\/\//i.test(text) && URL.canParse(text) && !hasBrokenEscape;
}
