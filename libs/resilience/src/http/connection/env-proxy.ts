import type { Dispatcher } from 'undici';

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
