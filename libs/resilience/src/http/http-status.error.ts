/**
 * A response with a status of 400 or above. It has no `statusCode`, which Nest would take for the app's own
 * answer. `headers` and `body` are not enumerable, so a logger that prints the error leaves them out.
 */
export class HttpStatusError extends Error {
  override readonly name = 'HttpStatusError';
  declare readonly headers: Headers;
  /** The first 8 KB of the body, as text. */
  declare readonly body: string;

  constructor(
    readonly status: number,
    details: { client?: string; headers?: RequestInit['headers']; body?: string } = {},
  ) {
    const { client = 'default', headers, body = '' } = details;
    super(`HTTP client "${client}" got status ${status}.`);
    Object.defineProperties(this, { headers: { value: new Headers(headers) }, body: { value: body } });
  }
}
