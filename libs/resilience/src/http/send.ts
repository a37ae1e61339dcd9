import { Readable } from 'node:stream';
import { outermostCall, timeLimitedAttempt } from '../core/outgoing.js';
import type { Connections } from './connections.js';
import { Exchange } from './exchange.js';
import { type HttpRequestInit, HttpStatusError } from './http-client.js';
import { markMayHaveArrived, sendInAttempt } from './outgoing-request.js';
import { requestHeaders, requestOptions, requestUrl } from './request.js';
import { isStream, StreamedBody } from './streamed-body.js';

const EXCERPT_BYTES = 8 * 1024;
const EXCERPT_WAIT_MS = 1000;

interface Client {
  readonly name: string;
  readonly baseUrl?: string;
  readonly readTimeout: number;
  /** Nobody has set `read-timeout`, so it yields to a time limit. */
  readonly hasBuiltInReadTimeout: boolean;
  readonly idempotent?: boolean;
  /** `resilience.propagation` is on. */
  readonly propagates: boolean;
  readonly connections: Connections;
}

/** `HttpClient.fetch`. */
export async function send(client: Client, path: string | URL | Request, init: HttpRequestInit): Promise<Response> {
  const options = requestOptions(path, init);
  const url = requestUrl(client.name, client.baseUrl, path instanceof Request ? path.url : path);
  const headers = requestHeaders(client.name, options.headers, url);
  // fetch refuses a URL with credentials, in an error that quotes them.
  url.username = '';
  url.password = '';
  if (!isStream(options.body)) return sendChecked(client, url.href, { ...options, headers });

  const body = new StreamedBody(options.body, { client: client.name, url: url.href, call: outermostCall() });
  try {
    return await sendChecked(client, url.href, { ...options, headers, body: body.chunks() });
  } catch (error) {
    body.requestFailed(error);
    throw body.refusal ?? error;
  }
}

function sendChecked(client: Client, url: string, init: HttpRequestInit & { headers: Headers }): Promise<Response> {
  const { name, propagates, connections, readTimeout } = client;
  const yieldsTo = client.hasBuiltInReadTimeout ? timeLimitedAttempt() : undefined;
  const request = { ...init, url, idempotent: init.idempotent ?? (client.idempotent || undefined) };

  return sendInAttempt({ sender: `HTTP client "${name}"`, propagates }, request, async (signals) => {
    const exchange = new Exchange(connections.route(), { timeout: readTimeout, yieldsTo }, signals);
    try {
      const response = await fetch(url, { ...init, signal: exchange.signal, dispatcher: exchange as never });
      if (response.status < 400) return response;
      const { status, headers } = response;
      const hadIdempotencyKey = Boolean(init.headers.get('idempotency-key'));
      throw new HttpStatusError(status, {
        client: name,
        headers,
        body: await readExcerpt(response),
        hadIdempotencyKey,
      });
    } catch (error) {
      // What the next host says cannot speak for the request before it.
      if (exchange.requests > 1 && !signals.some((signal) => signal.aborted)) markMayHaveArrived(error);
      throw error;
    } finally {
      clearTimeout(exchange.connectTimer);
    }
  });
}

/** The start of a body, however large, slow or broken the rest is. The rest is dropped. */
async function readExcerpt({ body }: Response): Promise<string> {
  if (!body) return '';
  let bytes = Buffer.alloc(0);
  try {
    const chunks = Readable.fromWeb(body, { signal: AbortSignal.timeout(EXCERPT_WAIT_MS) });
    for await (const chunk of chunks) {
      bytes = Buffer.concat([bytes, chunk]);
      if (bytes.length >= EXCERPT_BYTES) break;
    }
  } catch {
    // The status is the error to report.
  }
  return bytes.toString('utf8', 0, EXCERPT_BYTES);
}
