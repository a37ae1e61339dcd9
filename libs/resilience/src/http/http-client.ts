import { unescape } from 'node:querystring';
import { Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import { currentAttempt } from '../core/call/context.js';
import { causeOf, propertyOf } from '../core/failure/causes.js';
import { HttpStatusError } from './http-status.error.js';
import { notSent, requestUrl } from './request-url.js';

/** @internal */
type Settings = {
  name: string;
  enabled: boolean;
  baseUrl?: string;
  readTimeout: number;
  dispatcher(): Promise<Dispatcher>;
};

const EXCERPT_BYTES = 8 * 1024;
const EXCERPT_WAIT = 1000;

/** `fetch` with a base URL and timeouts. Inject one with `@InjectHttpClient(name)`. It never retries by itself. */
export class HttpClient {
  // Truly private: a logger that prints a service must not print the credentials in a base URL.
  readonly #settings: Settings;

  /** @internal */
  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /** Sends a request, which aborts with the current attempt. A status of 400 or above throws `HttpStatusError`. */
  async fetch(path: string | URL, init: RequestInit = {}): Promise<Response> {
    const { name, enabled, baseUrl, readTimeout } = this.#settings;
    if (!enabled) throw notSent(name, 'resilience.http.enabled is false');
    const url = requestUrl(name, baseUrl, path);
    const headers = requestHeaders(name, init, url);
    // fetch refuses a URL with credentials, in an error that quotes them.
    url.username = url.password = '';
    const signals = [init.signal, currentAttempt()?.signal].filter((signal) => signal != null);
    const signal = signals.length > 1 ? AbortSignal.any(signals) : signals[0];
    const target = await this.#settings.dispatcher();
    let requests = 0;
    const dispatch: Dispatcher['dispatch'] = (options, handler) => {
      requests++;
      keepErrorCodes(handler);
      return target.dispatch({ ...options, headersTimeout: readTimeout, bodyTimeout: readTimeout }, handler);
    };
    try {
      // It carries `signals` because `AbortSignal.any` holds them weakly, and a collected timeout never fires.
      const response = await fetch(url, { ...init, headers, signal, dispatcher: { dispatch, signals } as never });
      if (response.status < 400) return response;
      const body = await readExcerpt(response);
      throw new HttpStatusError(response.status, { client: name, headers: response.headers, body });
    } catch (error) {
      // A refusal after a redirect does not undo the first request. `classify` reads this mark.
      if (requests > 1 && !signal?.aborted) Object.assign(causeOf(error) ?? error!, { redirected: true });
      throw error;
    }
  }
}

function requestHeaders(client: string, init: RequestInit, { username, password }: URL): Headers {
  try {
    const headers = new Headers(init.headers);
    const basic = `Basic ${Buffer.from(unescape(`${username}:${password}`)).toString('base64')}`;
    if ((username || password) && !headers.has('authorization')) headers.set('authorization', basic);
    return headers;
  } catch {
    // The original error quotes the header's value.
    throw notSent(client, 'a header has a name or value that HTTP does not allow, such as one with a line break');
  }
}

/** Under jest, fetch drops a cause that is of a subclass of Error, and with it the code that `classify` reads. */
function keepErrorCodes(handler: Dispatcher.DispatchHandler): void {
  const onError = handler.onError?.bind(handler);
  if (!onError) return;
  handler.onError = (error) => {
    const fromUndici = String(propertyOf(error, 'code')).startsWith('UND_ERR');
    onError(fromUndici ? Object.assign(new Error(error.message), error) : error);
  };
}

/** The start of a body, however large, slow or broken the rest is. The rest is dropped. */
async function readExcerpt({ body }: Response): Promise<string> {
  let bytes = Buffer.alloc(0);
  try {
    for await (const chunk of body ? Readable.fromWeb(body, { signal: AbortSignal.timeout(EXCERPT_WAIT) }) : []) {
      bytes = Buffer.concat([bytes, chunk]);
      if (bytes.length >= EXCERPT_BYTES) break;
    }
  } catch {
    // The status is the error to report.
  }
  return bytes.toString('utf8', 0, EXCERPT_BYTES);
}
