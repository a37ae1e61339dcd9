import { unescape } from 'node:querystring';
import { currentAttempt } from '../core/call/context.js';
import { causeOf, read } from '../core/failure/causes.js';
import { HttpStatusError } from './http-status.error.js';
import { readExcerpt } from './read-excerpt.js';
import { requestUrl } from './request-url.js';

/** @internal What fetch asks of an undici dispatcher. */
export interface Dispatcher {
  dispatch(options: object, handler: unknown): boolean;
}

interface Handler {
  onError?: (error: Error) => void;
}

/** @internal */
export interface HttpClientSettings {
  readonly name: string;
  readonly baseUrl: string | undefined;
  readonly readTimeout: number;
  dispatcher(): Promise<Dispatcher>;
}

/** `fetch` with a base URL and timeouts. Inject one with `@InjectHttpClient(name)`. It never retries by itself. */
export class HttpClient {
  // Truly private: a logger that prints a service must not print the credentials in a base URL.
  readonly #settings: HttpClientSettings;

  /** @internal */
  constructor(settings: HttpClientSettings) {
    this.#settings = settings;
  }

  /** Sends a request, which aborts with the current attempt. A status of 400 or above throws `HttpStatusError`. */
  async fetch(path: string | URL, init: RequestInit = {}): Promise<Response> {
    const { name, baseUrl, readTimeout } = this.#settings;
    const url = requestUrl(baseUrl, path);
    if ('refusal' in url) throw this.refuse(url.refusal);
    const headers = this.headersOf(init);
    moveCredentials(url, headers);
    const signals = [init.signal, currentAttempt()?.signal].filter((signal) => signal != null);
    const signal = signals.length > 1 ? AbortSignal.any(signals) : signals[0];

    const target = await this.#settings.dispatcher();
    const dispatcher = {
      requests: 0,
      // `AbortSignal.any` holds its sources weakly, and a timeout signal that is collected never fires.
      signals,
      dispatch(options: object, handler: Handler): boolean {
        dispatcher.requests++;
        keepErrorCodes(handler);
        return target.dispatch({ ...options, headersTimeout: readTimeout, bodyTimeout: readTimeout }, handler);
      },
    };
    try {
      const response = await fetch(url, { ...init, headers, signal, dispatcher: dispatcher as never });
      if (response.status < 400) return response;
      const body = await readExcerpt(response);
      throw new HttpStatusError(response.status, { client: name, headers: response.headers, body });
    } catch (error) {
      // A refusal after a redirect does not undo the first request. `classify` reads this mark.
      if (dispatcher.requests > 1 && !signal?.aborted) Object.assign(causeOf(error) ?? error!, { redirected: true });
      throw error;
    }
  }

  private headersOf(init: RequestInit): Headers {
    try {
      return new Headers(init.headers);
    } catch {
      // The original error quotes the header's value.
      throw this.refuse('a header has a name or value that HTTP does not allow, such as one with a line break');
    }
  }

  private refuse(reason: string): TypeError {
    const error = new TypeError(`HTTP client "${this.#settings.name}" did not send the request: ${reason}.`);
    return Object.assign(error, { code: 'ERR_REQUEST_NOT_SENT' });
  }
}

/** fetch refuses a URL with credentials, in an error that quotes them. */
function moveCredentials(url: URL, headers: Headers): void {
  if ((url.username || url.password) && !headers.has('authorization')) {
    const credentials = Buffer.from(unescape(`${url.username}:${url.password}`));
    headers.set('authorization', `Basic ${credentials.toString('base64')}`);
  }
  url.username = '';
  url.password = '';
}

/** Under jest, fetch drops a cause that is of a subclass of Error, and with it the code that `classify` reads. */
function keepErrorCodes(handler: Handler): void {
  const { onError } = handler;
  if (!onError) return;
  handler.onError = function (error) {
    const fromUndici = String(read(error, 'code')).startsWith('UND_ERR');
    onError.call(this, fromUndici ? Object.assign(new Error(error.message), error) : error);
  };
}
