import { Readable } from 'node:stream';

const EXCERPT_BYTES = 8 * 1024;
const EXCERPT_WAIT_MS = 1000;

/**
 * A response with a status of 400 or above. It has no `statusCode`, which Nest would take for the app's own
 * answer. `headers` and `body` are not enumerable, so a logger that prints the error leaves them out.
 */
export class HttpStatusError extends Error {
  override readonly name = 'HttpStatusError';
  /** The name of the client that got it, so that a classifier can speak of one provider. */
  declare readonly client: string;
  declare readonly headers: Headers;
  /** The first 8 KB of the body, as text. */
  declare readonly body: string;
  /** To such a request, a 409 says that the first one with its key still runs. */
  declare readonly hadIdempotencyKey: boolean;

  constructor(
    readonly status: number,
    details: { client?: string; headers?: RequestInit['headers']; body?: string; hadIdempotencyKey?: boolean } = {},
  ) {
    const { client = 'default', headers, body = '', hadIdempotencyKey = false } = details;
    super(`HTTP client "${client}" got status ${status}.`);
    Object.defineProperties(this, {
      client: { value: client },
      headers: { value: new Headers(headers) },
      body: { value: body },
      hadIdempotencyKey: { value: hadIdempotencyKey },
    });
  }
}

/** @internal The start of a body, however large, slow or broken the rest is. The rest is dropped. */
export async function readExcerpt({ body }: Response): Promise<string> {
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
