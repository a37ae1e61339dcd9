import { describe, expect, it } from '@jest/globals';
import { failureOf } from '../classify.js';
import { isRefusedCredential, recognize } from '../shapes.js';
import { errorWith } from '../../../../../../test/support/harness.js';

describe("an HTTP client's error", () => {
  it.each([
    [400, 'permanent', true],
    [408, 'timeout', true],
    [429, 'throttled', false],
    [499, 'permanent', true],
    [500, 'server', true],
    [501, 'other', true],
    [599, 'server', true],
  ])('the status %p is %s; may have happened: %s', (status, kind, mayHaveHappened) => {
    const shapes = [{ status }, { statusCode: status }, { response: { status } }, { response: { statusCode: status } }];

    for (const error of shapes) expect(recognize(error)).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ["axios's cut body", 'connection-lost', true, new Error('stream has been aborted')],
    [
      "axios's cancellation by a time limit",
      'timeout',
      true,
      { code: 'ERR_CANCELED', config: { signal: { reason: { name: 'TimeLimitExceededError' } } } },
    ],
    ["a proxy's 502", 'connect', false, { code: 'UND_ERR_ABORTED', message: 'Proxy response (502) !== 200' }],
    ["a proxy's 407", 'other', false, { code: 'UND_ERR_ABORTED', message: 'Proxy response (407) !== 200' }],
    ["got's refusal after a redirect", 'connect', true, { code: 'ECONNREFUSED', request: { redirectUrls: ['/a'] } }],
    ["got's refusal of a resend", 'connect', true, { code: 'ECONNREFUSED', request: { retryCount: 1 } }],
    ["got's first refusal", 'connect', false, { code: 'ECONNREFUSED', request: { retryCount: 0, redirectUrls: [] } }],
    ["got's 409 to a key", 'in-progress', true, { status: 409, options: { headers: { 'idempotency-key': 'a' } } }],
    ['a redirected 429', 'throttled', true, { status: 429, redirected: true }],
    ["a redirected response's 429", 'throttled', true, { response: { status: 429, redirected: true } }],
    ["axios's refusal after a redirect", 'connect', true, { code: 'ECONNREFUSED', request: { _isRedirect: true } }],
    [
      "axios's 429 after a redirect",
      'throttled',
      true,
      { status: 429, request: { _redirectable: { _isRedirect: true } } },
    ],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toMatchObject({ kind, mayHaveHappened });
  });

  it.each([
    { status: 399 },
    { status: 600 },
    { status: '503' },
    { code: 'ERR_CANCELED' },
    { code: 'UND_ERR_ABORTED' },
    { code: 'UND_ERR_ABORTED', message: 'Request aborted' },
    { message: 'Proxy response (502)' },
    { config: { signal: { reason: { name: 'TimeoutError' } } } },
  ])('%j tells nothing', (error) => {
    expect(recognize(error)).toBeUndefined();
  });

  it.each([
    [{ status: 401 }, true],
    [{ status: 403 }, true],
    [{ status: 400 }, false],
    [{ status: 401, permanent: true }, false],
  ])('%j is a refused credential: %s', (error, expected) => {
    expect(isRefusedCredential(error)).toBe(expected);
  });
});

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
