// HTTP clients, and the socket errors that every client passes on.
import { causeOf, propertyOf, unlessItThrows } from '../causes.js';
import { type Failure, maybeDone, noEffect } from '../failure.js';
import { by, firstOf, fits, only } from '../rules.js';
import { recognizePolicyError } from './remote-policies.js';

/** Our own headers between services. Services on different releases read each other's. */
export const TIMEOUT_HEADER = 'x-request-timeout-ms';
export const SHOULD_RETRY_HEADER = 'x-should-retry';
export const HANDLED_HEADER = 'x-request-handled';

// Those that begin with UND_ERR are undici's, and so those of `fetch`.
const recognizeSocketCode = by(
  'code',
  [noEffect('connect'), ['ECONNREFUSED', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT', 'UND_ERR_PRX_CONN']],
  [maybeDone('connection-lost'), ['ECONNRESET', 'EPIPE', 'EHOSTUNREACH', 'ENETUNREACH', 'EHOSTDOWN', 'EADDRNOTAVAIL']],
  [maybeDone('connection-lost'), ['UND_ERR_SOCKET', 'UND_ERR_INFO', 'UND_ERR_RES_CONTENT_LENGTH_MISMATCH']],
  [maybeDone('socket-timeout'), ['ETIMEDOUT', 'ECONNABORTED', 'UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_BODY_TIMEOUT']],
  [noEffect('other'), ['ENOTFOUND', 'ERR_INVALID_URL', 'ERR_REQUEST_NOT_SENT', 'UND_ERR_PRX_TLS']],
  // A certificate that the client refused.
  [noEffect('other'), ['CERT_HAS_EXPIRED', 'ERR_TLS_CERT_ALTNAME_INVALID', 'UNABLE_TO_VERIFY_LEAF_SIGNATURE']],
  [noEffect('other'), ['DEPTH_ZERO_SELF_SIGNED_CERT', 'SELF_SIGNED_CERT_IN_CHAIN']],
  [noEffect('other'), 'UNABLE_TO_GET_ISSUER_CERT_LOCALLY'],
  // An HTTP/2 stream that was never opened, and one that was reset.
  [noEffect('connect'), ['ERR_HTTP2_GOAWAY_SESSION', 'ERR_HTTP2_INVALID_SESSION']],
  [maybeDone('connection-lost'), ['ERR_HTTP2_STREAM_ERROR', 'ERR_HTTP2_SESSION_ERROR']],
);

export const recognizeNetworkError = firstOf(
  // By this an HTTP/2 server promises that it has done nothing with the request.
  [noEffect('connect'), { message: 'Stream closed with error code NGHTTP2_REFUSED_STREAM' }],
  // A timeout or an unreachable host had no effect if it met the connect itself.
  [noEffect('connect'), (error) => syscallOf(error) === 'connect' && recognizeSocketCode(error) !== undefined],
  recognizeSocketCode,
  // A signal's, or RxJS's.
  [maybeDone('timeout'), { name: 'TimeoutError' }],
);

/** axios copies the code of Node's error, but not its syscall. */
function syscallOf(error: unknown): unknown {
  const cause = causeOf(error);
  const original = propertyOf(cause, 'code') === propertyOf(error, 'code') ? cause : undefined;
  return propertyOf(error, 'syscall') ?? propertyOf(original, 'syscall');
}

export const recognizeHttpError = firstOf(
  recognizeStatus,
  recognizeNetworkError,
  // undici's report of a proxy that would not open a tunnel, so that nothing was sent.
  [noEffect('connect'), { code: 'UND_ERR_ABORTED', message: /^Proxy response \(5/ }],
  [noEffect('other'), { code: 'UND_ERR_ABORTED', message: /^Proxy response \(/ }],
  // What axios reports in words of its own.
  [maybeDone('connection-lost'), { message: 'stream has been aborted' }],
  only({ code: 'ERR_CANCELED' }, by(abortReasonOf, recognizePolicyError, recognizeNetworkError)),
);

/** Every abort is a cancellation to axios. Only the signal knows that it was a timeout. */
function abortReasonOf(error: unknown): { name: unknown } {
  return { name: propertyOf(error, 'config', 'signal', 'reason', 'name') };
}

function recognizeStatus(error: unknown): Failure | undefined {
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

/** Whether the client sent, or may have sent, another request before the one that this error speaks of. */
export const wasRedirectedOrResent = fits([
  { redirected: Boolean },
  { response: { redirected: Boolean } },
  // axios gives its own wrapper until there is a response, and Node's request from then on.
  { request: (request) => Boolean(propertyOf(propertyOf(request, '_redirectable') ?? request, '_isRedirect')) },
  // Its fetch adapter keeps no trace of a redirect. It gives the `Request` that it sent.
  { request: { redirect: 'follow', method: (method) => method !== 'GET' && method !== 'HEAD' } },
  { config: { 'axios-retry': { retryCount: Boolean } } },
  // got's.
  { request: [{ retryCount: Boolean }, { redirectUrls: { length: Boolean } }] },
]);

/** The HTTP error status that this one error carries, if any. */
export function statusOf(error: unknown): number | undefined {
  const candidates = [
    propertyOf(error, 'status'),
    propertyOf(error, 'statusCode'),
    propertyOf(error, 'response', 'status'),
    propertyOf(error, 'response', 'statusCode'),
    // The AWS SDK's place for it.
    propertyOf(error, '$metadata', 'httpStatusCode'),
  ];
  return candidates.find((status): status is number => typeof status === 'number' && status >= 400 && status < 600);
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
