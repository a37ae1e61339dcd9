// What `HttpClient` and Nest's `HttpService` share.
import { createHash } from 'node:crypto';
import { Effect } from '../core/engine/effects.js';
import { HANDLED_HEADER, responseHeader, TIMEOUT_HEADER } from '../core/failure/clients/http.js';
import { timeLeft } from '../core/outgoing.js';

interface OutgoingRequest {
  /** As the log names it. */
  readonly sender: string;
  readonly method: string;
  readonly url: string;
  readonly key: unknown;
  readonly body: unknown;
  /** What the request's own options say, or else its client's settings. */
  readonly idempotent: boolean | undefined;
}

/** A POST or PATCH is an effect, unless somebody says otherwise. */
export function effectOf({ sender, method: given, url, key, body, idempotent }: OutgoingRequest): Effect | undefined {
  const method = given.toUpperCase();
  const name = `a ${method} by ${sender}`;
  if (idempotent === false) return new Effect(name, 'marked');
  if (idempotent === true || (method !== 'POST' && method !== 'PATCH')) return undefined;

  const isKeyed = typeof key === 'string' && key !== '';
  return new Effect(name, 'request', isKeyed ? { key, target: `${method} ${url}`, body: digestOf(body) } : undefined);
}

function digestOf(body: unknown): string | undefined {
  const content = body instanceof URLSearchParams ? String(body) : body;
  const isReadable = typeof content === 'string' || ArrayBuffer.isView(content);
  return isReadable
    ? createHash('sha256')
        .update(content as string)
        .digest('base64')
    : undefined;
}

/** Tells the next service how long we will wait. A timeout that the request has already stays, if it is shorter. */
export function passOnTimeout(headers: { get(name: string): unknown; set(name: string, value: string): void }): void {
  const timeout = Math.ceil(timeLeft());
  const hasShorter = Number.parseInt(headers.get(TIMEOUT_HEADER) as string, 10) < timeout;
  if (timeout < Infinity && !hasShorter) headers.set(TIMEOUT_HEADER, String(timeout));
}

/** Takes the next service's word that it refused the request before its handler began. */
export function believeRefusal(error: unknown): void {
  if (responseHeader(error, HANDLED_HEADER) === 'no')
    Reflect.defineProperty(error as object, 'unhandled', { value: true });
}
