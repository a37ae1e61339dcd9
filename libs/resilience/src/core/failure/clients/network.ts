import { causeOf, matches, propertyOf } from '../causes.js';
import { type Failure, failureTable, maybeDone, noEffect } from '../failure.js';

// Those that begin with UND_ERR are undici's, and so those of `fetch`.
const BY_CODE = failureTable(
  [noEffect('connect'), ['ECONNREFUSED', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT', 'UND_ERR_PRX_CONN']],
  [maybeDone('connection-lost'), ['ECONNRESET', 'EPIPE', 'EHOSTUNREACH', 'ENETUNREACH', 'EHOSTDOWN', 'EADDRNOTAVAIL']],
  [maybeDone('connection-lost'), ['UND_ERR_SOCKET', 'UND_ERR_INFO', 'UND_ERR_RES_CONTENT_LENGTH_MISMATCH']],
  [maybeDone('socket-timeout'), ['ETIMEDOUT', 'ECONNABORTED', 'UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_BODY_TIMEOUT']],
  [noEffect('other'), ['ENOTFOUND', 'ERR_INVALID_URL', 'ERR_REQUEST_NOT_SENT', 'UND_ERR_PRX_TLS']],
  // A certificate that the client refused.
  [noEffect('other'), ['CERT_HAS_EXPIRED', 'ERR_TLS_CERT_ALTNAME_INVALID', 'UNABLE_TO_VERIFY_LEAF_SIGNATURE']],
  [
    noEffect('other'),
    ['DEPTH_ZERO_SELF_SIGNED_CERT', 'SELF_SIGNED_CERT_IN_CHAIN', 'UNABLE_TO_GET_ISSUER_CERT_LOCALLY'],
  ],
  // An HTTP/2 stream that was never opened, and one that was reset.
  [noEffect('connect'), ['ERR_HTTP2_GOAWAY_SESSION', 'ERR_HTTP2_INVALID_SESSION']],
  [maybeDone('connection-lost'), ['ERR_HTTP2_STREAM_ERROR', 'ERR_HTTP2_SESSION_ERROR']],
);

/** By this an HTTP/2 server promises that it has done nothing with the request. */
const REFUSED_STREAM = /^Stream closed with error code NGHTTP2_REFUSED_STREAM$/;

/** Node's socket errors, which every client passes on, and the `TimeoutError` of a signal or of RxJS. */
export function recognizeNetworkError(error: unknown): Failure | undefined {
  if (matches(REFUSED_STREAM, propertyOf(error, 'message'))) return noEffect('connect');
  const failure = BY_CODE.get(propertyOf(error, 'code'));
  if (failure) return failedToConnect(error) ? noEffect('connect') : failure;
  return propertyOf(error, 'name') === 'TimeoutError' ? maybeDone('timeout') : undefined;
}

/** A timeout or an unreachable host had no effect if it met the connect itself. */
function failedToConnect(error: unknown): boolean {
  // axios copies the code of Node's error, but not its syscall.
  const cause = causeOf(error);
  const original = propertyOf(cause, 'code') === propertyOf(error, 'code') ? cause : undefined;
  const syscall = propertyOf(error, 'syscall') ?? propertyOf(original, 'syscall');
  return syscall === 'connect';
}
