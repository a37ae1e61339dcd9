/** What `fetch` takes, and one option more. */
export interface HttpRequestInit extends RequestInit {
  /** Whether a repeat does no harm. Default: as the client's settings say, else true for all but POST and PATCH. */
  idempotent?: boolean;
}

/** @internal */
type Send = (path: string | URL | Request, init: HttpRequestInit) => Promise<Response>;

/** `fetch` with a base URL and timeouts. Inject one with `@InjectHttpClient(name)`. It never retries by itself. */
export class HttpClient {
  readonly #send: Send;

  /** @internal Every app loads this class, and only one that has a client loads `send`. */
  constructor(send: Send) {
    this.#send = send;
  }

  /**
   * Sends a request, which aborts with the current attempt. A status of 400 or above throws `HttpStatusError`.
   * A POST or PATCH that may have arrived is retried only with an `Idempotency-Key`, or with `idempotent: true`.
   */
  fetch(path: string | URL | Request, init: HttpRequestInit = {}): Promise<Response> {
    return this.#send(path, init);
  }
}

/**
 * A response with a status of 400 or above. It has no `statusCode`, which Nest would take for the app's own
 * answer. `headers` and `body` are not enumerable, so a logger that prints the error leaves them out.
 */
export class HttpStatusError extends Error {
  override readonly name = 'HttpStatusError';
  /** The name of the client that got it, so that a classifier can speak of one provider. */
  declare readonly client: string;
  declare readonly headers: Headers;
  /** The first 8 KB of the body, as text. */
  declare readonly body: string;
  /** To such a request, a 409 says that the first one with its key still runs. */
  declare readonly hadIdempotencyKey: boolean;

  constructor(
    readonly status: number,
    details: { client?: string; headers?: RequestInit['headers']; body?: string; hadIdempotencyKey?: boolean } = {},
  ) {
    const { client = 'default', headers, body = '', hadIdempotencyKey = false } = details;
    super(`HTTP client "${client}" got status ${status}.`);
    Object.defineProperties(this, {
      client: { value: client },
      headers: { value: new Headers(headers) },
      body: { value: body },
      hadIdempotencyKey: { value: hadIdempotencyKey },
    });
  }
}

/** @internal No `reason` may repeat a URL or a header, which can hold a secret. */
export function notSent(client: string, reason: string): TypeError {
  const error = new TypeError(`HTTP client "${client}" did not send the request: ${reason}.`);
  return Object.assign(error, { code: 'ERR_REQUEST_NOT_SENT' });
}
