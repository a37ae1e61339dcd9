// What `HttpClient` and Nest's `HttpService` share.
import { hash } from 'node:crypto';
import { Effect } from '../core/engine/effects.js';
import { causeOf } from '../core/failure/causes.js';
import { HANDLED_HEADER, responseHeader, TIMEOUT_HEADER } from '../core/failure/clients/http.js';
import { markUncertain } from '../core/failure/uncertain-errors.js';
import { inheritedSignal, sendAsEffect, timeLeft } from '../core/outgoing.js';

interface OutgoingRequest {
  readonly method?: string;
  readonly url: string;
  readonly headers: { get(name: string): unknown; set(name: string, value: string): void };
  readonly body?: unknown;
  readonly signal?: AbortSignal | null;
  /** What the request's own options say, or else its client's settings. */
  readonly idempotent?: boolean;
}

/** Makes a request a part of the current attempt. `send` must abort with any of its signals. */
export function sendInAttempt<T>(
  { sender, propagates }: { sender: string; propagates: boolean },
  request: OutgoingRequest,
  send: (signals: AbortSignal[]) => Promise<T>,
): Promise<T> {
  const signals = [request.signal, inheritedSignal()].filter((signal) => signal != null);
  // Before fetch, which may begin to read a streamed body even so.
  for (const signal of signals) signal.throwIfAborted();
  if (propagates) passOnTimeout(request);
  const effect = effectOf(sender, request);

  function fail(error: unknown): never {
    // The next service's word that it refused the request before its handler began.
    const wasRefused = propagates && responseHeader(error, HANDLED_HEADER) === 'no';
    if (wasRefused) Reflect.defineProperty(error as object, 'unhandled', { value: true });
    // An abort's reason cannot speak for a request that has left.
    if (effect && signals.some((signal) => signal.aborted)) markMayHaveArrived(error);
    throw error;
  }
  const task = (): Promise<T> => send(signals).catch(fail);
  return effect ? sendAsEffect(effect, signals, task) : task();
}

export function markMayHaveArrived(error: unknown): void {
  for (const link of [error, causeOf(error)]) markUncertain(link);
}

/** Tells the next service how long we will wait. A timeout that the request has already stays, if it is shorter. */
function passOnTimeout({ headers }: OutgoingRequest): void {
  const timeout = Math.ceil(timeLeft());
  const hasShorter = Number.parseInt(headers.get(TIMEOUT_HEADER) as string, 10) < timeout;
  if (timeout < Infinity && !hasShorter) headers.set(TIMEOUT_HEADER, String(timeout));
}

/** A POST or PATCH is an effect, unless somebody says otherwise. */
function effectOf(sender: string, request: OutgoingRequest): Effect | undefined {
  const method = request.method?.toUpperCase() ?? 'GET';
  const name = `a ${method} by ${sender}`;
  if (request.idempotent === false) return new Effect(name, 'marked');
  if (request.idempotent === true || (method !== 'POST' && method !== 'PATCH')) return undefined;

  const key = request.headers.get('idempotency-key');
  if (typeof key !== 'string' || key === '') return new Effect(name, 'request');
  return new Effect(name, 'request', { key, target: `${method} ${request.url}`, body: digestOf(request.body) });
}

function digestOf(body: unknown): string | undefined {
  const content = body instanceof URLSearchParams ? String(body) : body;
  if (typeof content !== 'string' && !ArrayBuffer.isView(content)) return undefined;
  return hash('sha256', content as string, 'base64');
}
