import { Agent, type Dispatcher, EnvHttpProxyAgent, Pool } from 'undici';
import { appsGlobalDispatcher, checkUndici, isMock } from './internals/global-dispatcher.js';

/** undici's timers are coarse, and must not fire before the exact one that reports the timeout. */
const TIMER_SLACK_MS = 1000;

/** The way that one request takes out of the process. */
export interface Route {
  readonly dispatcher: Dispatcher;
  /** Set where the dispatcher does not keep the client's `connect-timeout` by itself. */
  readonly connectTimeout?: number;
  /** It came from `forRoot({ dispatchers })`, so it may be of another release of undici than `fetch` is. */
  readonly isForeign?: boolean;
}

/** Chooses the way out for each request of one client, and owns the agent that it makes for that. */
export class Connections {
  private ownAgent: Dispatcher | undefined;

  constructor(private readonly settings: { connectTimeout: number; useEnvProxy: boolean; dispatcher?: Dispatcher }) {
    checkUndici();
    // Now, so that a bad proxy URL stops the start.
    this.route();
  }

  /** Asked for each request, since a test sets its `MockAgent` long after the app has started. */
  route(): Route {
    const { dispatcher, useEnvProxy, connectTimeout } = this.settings;
    if (dispatcher) return { dispatcher, isForeign: true };

    const globalDispatcher = appsGlobalDispatcher();
    // A mock never connects, and its delays would read as connect timeouts.
    if (globalDispatcher && isMock(globalDispatcher)) return { dispatcher: globalDispatcher };
    if (useEnvProxy) return { dispatcher: (this.ownAgent ??= envProxyAgent(connectTimeout)), connectTimeout };
    if (globalDispatcher) return { dispatcher: globalDispatcher, connectTimeout };
    return { dispatcher: (this.ownAgent ??= new Agent({ connectTimeout })) };
  }

  async close(): Promise<void> {
    await this.ownAgent?.destroy();
  }
}

/** An agent that follows `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`. */
function envProxyAgent(connectTimeout: number): Dispatcher {
  checkProxyVariable('http_proxy');
  checkProxyVariable('https_proxy');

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
