import { causeOf, propertyOf } from '../causes.js';
import type { Failure } from '../failure.js';
import { failureTable, maybeDone, noEffect } from './failures.js';

// Those that begin with UND_ERR are undici's, and so those of `fetch`.
const BY_CODE = failureTable(
  [noEffect('connect'), ['ECONNREFUSED', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT', 'UND_ERR_PRX_CONN']],
  [maybeDone('connection-lost'), ['ECONNRESET', 'EPIPE', 'EHOSTUNREACH', 'ENETUNREACH']],
  [maybeDone('connection-lost'), ['UND_ERR_SOCKET', 'UND_ERR_RES_CONTENT_LENGTH_MISMATCH']],
  [maybeDone('socket-timeout'), ['ETIMEDOUT', 'ECONNABORTED', 'UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_BODY_TIMEOUT']],
  [noEffect('other'), ['ENOTFOUND', 'ERR_INVALID_URL', 'ERR_REQUEST_NOT_SENT', 'UND_ERR_PRX_TLS']],
);

/** Node's socket errors, which every client passes on, and the `TimeoutError` of a signal or of RxJS. */
export function recognizeNetworkError(error: unknown): Failure | undefined {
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
