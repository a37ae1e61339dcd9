import { inheritedSignal, outermostCall } from '../core/engine/scope.js';
import { causeOf } from '../core/failure/causes.js';
import { Exchange } from './connection/exchange.js';
import type { Route } from './connection/route.js';
import { HttpStatusError } from './http-status.error.js';
import { readExcerpt } from './read-excerpt.js';
import { notSent } from './request/not-sent.js';
import { requestHeaders } from './request/request-headers.js';
import { requestOptions } from './request/request-options.js';
import { requestUrl } from './request/request-url.js';
import { isStream, StreamedBody } from './request/streamed-body.js';

/** @internal */
interface Settings {
  readonly name: string;
  readonly enabled: boolean;
  readonly baseUrl: string | undefined;
  readonly readTimeout: number;
  route(): Promise<Route>;
}

/** `fetch` with a base URL and timeouts. Inject one with `@InjectHttpClient(name)`. It never retries by itself. */
export class HttpClient {
  // Truly private: a logger that prints a service must not print the credentials in a base URL.
  readonly #settings: Settings;

  /** @internal */
  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /** Sends a request, which aborts with the current attempt. A status of 400 or above throws `HttpStatusError`. */
  async fetch(path: string | URL | Request, init: RequestInit = {}): Promise<Response> {
    const { name, enabled, baseUrl } = this.#settings;
    if (!enabled) throw notSent(name, 'resilience.http.enabled is false');

    const options = requestOptions(path, init);
    const url = requestUrl(name, baseUrl, path instanceof Request ? path.url : path);
    const headers = requestHeaders(name, options.headers, url);
    // fetch refuses a URL with credentials, in an error that quotes them.
    url.username = '';
    url.password = '';

    if (!isStream(options.body)) return this.#send(url, { ...options, headers });

    const body = new StreamedBody(options.body, { client: name, url: url.href, call: outermostCall() });
    try {
      return await this.#send(url, { ...options, headers, body: body.chunks() });
    } catch (error) {
      body.requestFailed(error);
      throw body.refusal ?? error;
    }
  }

  async #send(url: URL, options: RequestInit): Promise<Response> {
    const signals = [options.signal, inheritedSignal()].filter((signal) => signal != null);
    // Before fetch, which may begin to read a streamed body even so.
    for (const signal of signals) signal.throwIfAborted();

    const exchange = new Exchange(await this.#settings.route(), this.#settings.readTimeout, signals);
    try {
      const response = await fetch(url, { ...options, signal: exchange.signal, dispatcher: exchange as never });
      if (response.status < 400) return response;
      throw await this.#statusError(response);
    } catch (error) {
      if (exchange.wasRedirected && !exchange.wasAbortedByCaller) markRedirected(error);
      throw error;
    } finally {
      exchange.stopConnectTimer();
    }
  }

  async #statusError(response: Response): Promise<HttpStatusError> {
    const { status, headers } = response;
    const body = await readExcerpt(response);
    return new HttpStatusError(status, { client: this.#settings.name, headers, body });
  }
}

/** A refusal after a redirect does not undo the first request. `classify` reads this mark. */
function markRedirected(error: unknown): void {
  Object.assign(causeOf(error) ?? error!, { redirected: true });
}
