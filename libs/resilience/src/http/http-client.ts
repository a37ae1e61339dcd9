import type { Effect } from '../core/engine/effects.js';
import { causeOf } from '../core/failure/causes.js';
import { markUncertain } from '../core/failure/uncertain-errors.js';
import { inheritedSignal, outermostCall, sendAsEffect, timeLimitedAttempt } from '../core/outgoing.js';
import type { Route } from './connections.js';
import { Exchange } from './exchange.js';
import { HttpStatusError, readExcerpt } from './http-status.error.js';
import { believeRefusal, effectOf, passOnTimeout } from './outgoing-request.js';
import { notSent, requestHeaders, requestOptions, requestUrl } from './request.js';
import { isStream, StreamedBody } from './streamed-body.js';

/** What `fetch` takes, and one option more. */
export interface HttpRequestInit extends RequestInit {
  /** Whether a repeat does no harm. Default: as the client's settings say, else true for all but POST and PATCH. */
  idempotent?: boolean;
}

/** @internal */
interface Settings {
  readonly name: string;
  readonly enabled: boolean;
  readonly baseUrl: string | undefined;
  readonly readTimeout: number;
  /** Nobody has set `read-timeout`, so it yields to a time limit. */
  readonly hasBuiltInReadTimeout: boolean;
  readonly idempotent: boolean;
  /** `resilience.propagation` is on. */
  readonly propagates: boolean;
  route(): Promise<Route>;
}

type CheckedInit = HttpRequestInit & { headers: Headers };

/** `fetch` with a base URL and timeouts. Inject one with `@InjectHttpClient(name)`. It never retries by itself. */
export class HttpClient {
  // Truly private: a logger that prints a service must not print the credentials in a base URL.
  readonly #settings: Settings;

  /** @internal */
  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /**
   * Sends a request, which aborts with the current attempt. A status of 400 or above throws `HttpStatusError`.
   * A POST or PATCH that may have arrived is retried only with an `Idempotency-Key`, or with `idempotent: true`.
   */
  async fetch(path: string | URL | Request, init: HttpRequestInit = {}): Promise<Response> {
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

  async #send(url: URL, options: CheckedInit): Promise<Response> {
    const { readTimeout, hasBuiltInReadTimeout } = this.#settings;
    const signals = [options.signal, inheritedSignal()].filter((signal) => signal != null);
    // Before fetch, which may begin to read a streamed body even so.
    for (const signal of signals) signal.throwIfAborted();

    if (this.#settings.propagates) passOnTimeout(options.headers);
    const yieldsTo = hasBuiltInReadTimeout ? timeLimitedAttempt() : undefined;
    const effect = this.#effectOf(url, options);
    const send = async (): Promise<Response> => {
      const exchange = new Exchange(await this.#settings.route(), { timeout: readTimeout, yieldsTo }, signals);
      return this.#exchange(exchange, url, options, effect !== undefined);
    };
    return effect ? sendAsEffect(effect, signals, send) : send();
  }

  #effectOf(url: URL, { method = 'GET', idempotent, headers, body }: CheckedInit): Effect | undefined {
    const sender = `HTTP client "${this.#settings.name}"`;
    const key = headers.get('idempotency-key');
    idempotent ??= this.#settings.idempotent || undefined;
    return effectOf({ sender, method, url: url.href, key, body, idempotent });
  }

  async #exchange(exchange: Exchange, url: URL, options: CheckedInit, isEffect: boolean): Promise<Response> {
    try {
      const response = await fetch(url, { ...options, signal: exchange.signal, dispatcher: exchange as never });
      if (response.status < 400) return response;
      throw await this.#statusError(response, options);
    } catch (error) {
      if (this.#settings.propagates) believeRefusal(error);
      // Neither an abort's reason nor what the next host says can speak for a request that has left.
      const mayHaveArrived = exchange.wasAbortedByCaller ? isEffect : exchange.wasRedirected;
      if (mayHaveArrived) for (const link of [error, causeOf(error)]) markUncertain(link);
      throw error;
    } finally {
      exchange.stopConnectTimer();
    }
  }

  async #statusError(response: Response, request: CheckedInit): Promise<HttpStatusError> {
    const { status, headers } = response;
    const body = await readExcerpt(response);
    const hadIdempotencyKey = Boolean(request.headers.get('idempotency-key'));
    return new HttpStatusError(status, { client: this.#settings.name, headers, body, hadIdempotencyKey });
  }
}
