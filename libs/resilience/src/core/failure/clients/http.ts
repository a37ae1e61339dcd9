import { matches, propertyOf, unlessItThrows } from '../causes.js';
import { type Failure, maybeDone, noEffect } from '../failure.js';
import { recognizeNetworkError } from './network.js';
import { recognizePolicyError } from './remote-policies.js';

/** Our own headers between services. Services on different releases read each other's. */
export const TIMEOUT_HEADER = 'x-request-timeout-ms';
export const SHOULD_RETRY_HEADER = 'x-should-retry';
export const HANDLED_HEADER = 'x-request-handled';

/** The HTTP error status that this one error carries, if any. */
export function statusOf(error: unknown): number | undefined {
  const response = propertyOf(error, 'response');
  const candidates = [
    propertyOf(error, 'status'),
    propertyOf(error, 'statusCode'),
    propertyOf(response, 'status'),
    propertyOf(response, 'statusCode'),
    // The AWS SDK's place for it.
    propertyOf(error, '$metadata', 'httpStatusCode'),
  ];
  return candidates.find(isErrorStatus);
}

function isErrorStatus(status: unknown): status is number {
  return typeof status === 'number' && status >= 400 && status < 600;
}

/** Any error that carries an HTTP status. */
export function recognizeHttpStatus(error: unknown): Failure | undefined {
  const status = statusOf(error);
  if (status === undefined) return undefined;
  if (status === 429) return noEffect('throttled');
  // Our clients say so of a refusal by a service that they believe.
  if (status >= 500 && propertyOf(error, 'unhandled') === true) return noEffect('server');
  if (status === 408) return maybeDone('timeout');
  if (status === 409 && isKeyInUse(error)) return maybeDone('in-progress');
  if (status === 501) return maybeDone('other');
  return maybeDone(status < 500 ? 'permanent' : 'server');
}

/** A 409 to a request with a key, unless it is the stored answer of the first request. */
function isKeyInUse(error: unknown): boolean {
  // axios's place for them, and got's.
  const sent = propertyOf(error, 'config', 'headers') ?? propertyOf(error, 'options', 'headers');
  const hadKey = propertyOf(error, 'hadIdempotencyKey') ?? headerIn(sent, 'idempotency-key');
  return Boolean(hadKey) && responseHeader(error, 'idempotent-replayed') !== 'true';
}

/** undici's report of a proxy that would not open a tunnel, so that nothing was sent. */
export function recognizeRefusedTunnel(error: unknown): Failure | undefined {
  const message = propertyOf(error, 'message');
  if (propertyOf(error, 'code') !== 'UND_ERR_ABORTED' || typeof message !== 'string') return undefined;
  if (message.startsWith('Proxy response (5')) return noEffect('connect');
  return message.startsWith('Proxy response (') ? noEffect('other') : undefined;
}

/** What axios reports in words of its own. */
export function recognizeAxiosError(error: unknown): Failure | undefined {
  if (propertyOf(error, 'message') === 'stream has been aborted') return maybeDone('connection-lost');
  if (propertyOf(error, 'code') !== 'ERR_CANCELED') return undefined;

  // Every abort is a cancellation to axios. Only the signal knows that it was a timeout.
  const signal = propertyOf(error, 'config', 'signal');
  const reason = { name: propertyOf(signal, 'reason', 'name') };
  return recognizePolicyError(reason) ?? recognizeNetworkError(reason);
}

/** Whether the client sent, or may have sent, another request before the one that this error speaks of. */
export function wasRedirectedOrResent(error: unknown): boolean {
  const request = propertyOf(error, 'request');
  const signs = [
    propertyOf(error, 'redirected'),
    propertyOf(error, 'response', 'redirected'),
    // axios gives its own wrapper until there is a response, and Node's request from then on.
    propertyOf(propertyOf(request, '_redirectable') ?? request, '_isRedirect'),
    propertyOf(error, 'config', 'axios-retry', 'retryCount'),
    // got's.
    propertyOf(request, 'retryCount'),
    propertyOf(request, 'redirectUrls', 'length'),
  ];
  return signs.some(Boolean) || mayHideRedirect(error);
}

/** axios's fetch adapter keeps no trace of a redirect. It gives the `Request` that it sent. */
function mayHideRedirect(error: unknown): boolean {
  const follows = propertyOf(error, 'request', 'redirect') === 'follow';
  return follows && !matches(/^(GET|HEAD)$/, propertyOf(error, 'request', 'method'));
}

/** A header of the response that this one error carries, or of a `Response`. `name` is in lower case. */
export function responseHeader(error: unknown, name: string): unknown {
  // The AWS SDK calls it `$response`.
  const response = propertyOf(error, 'response') ?? propertyOf(error, '$response');
  return headerIn(propertyOf(error, 'headers') ?? propertyOf(response, 'headers'), name);
}

function headerIn(headers: unknown, name: string): unknown {
  return unlessItThrows(() => {
    if (typeof propertyOf(headers, 'get') === 'function') return (headers as Headers).get(name) ?? undefined;
    return Object.entries(headers ?? {}).find(([key]) => key.toLowerCase() === name)?.[1];
  });
}
