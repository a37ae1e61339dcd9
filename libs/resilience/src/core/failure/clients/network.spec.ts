import { describe, expect, it } from '@jest/globals';
import { errorWith } from '../../../../../../test/support/harness.js';
import { failureOf } from '../classify.js';
import { recognize } from '../shapes.js';

describe("a socket's error", () => {
  it.each([
    ['ECONNREFUSED', 'connect', false],
    ['EAI_AGAIN', 'connect', false],
    ['UND_ERR_CONNECT_TIMEOUT', 'connect', false],
    ['UND_ERR_PRX_CONN', 'connect', false],
    ['UND_ERR_PRX_TLS', 'other', false],
    ['ECONNRESET', 'connection-lost', true],
    ['EPIPE', 'connection-lost', true],
    ['EHOSTUNREACH', 'connection-lost', true],
    ['ENETUNREACH', 'connection-lost', true],
    ['UND_ERR_SOCKET', 'connection-lost', true],
    ['UND_ERR_RES_CONTENT_LENGTH_MISMATCH', 'connection-lost', true],
    ['ETIMEDOUT', 'socket-timeout', true],
    ['ECONNABORTED', 'socket-timeout', true],
    ['UND_ERR_HEADERS_TIMEOUT', 'socket-timeout', true],
    ['UND_ERR_BODY_TIMEOUT', 'socket-timeout', true],
    ['CERT_HAS_EXPIRED', 'other', false],
    ['ERR_HTTP2_GOAWAY_SESSION', 'connect', false],
    ['ENOTFOUND', 'other', false],
    ['ERR_INVALID_URL', 'other', false],
    ['ERR_REQUEST_NOT_SENT', 'other', false],
  ])('the code %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(errorWith({ code: key }))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ["a signal's timeout", 'timeout', true, { name: 'TimeoutError' }],
    ['a timeout of the connect', 'connect', false, { code: 'ETIMEDOUT', syscall: 'connect' }],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toEqual({ kind, mayHaveHappened });
  });

  it.each([{ name: 'AbortError' }, { code: 'constructor' }])('%j tells nothing', (error) => {
    expect(recognize(error)).toBeUndefined();
  });
});
