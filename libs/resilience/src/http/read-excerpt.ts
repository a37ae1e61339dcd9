import { Readable } from 'node:stream';

const EXCERPT_BYTES = 8 * 1024;
const EXCERPT_WAIT_MS = 1000;

/** The start of a body, however large, slow or broken the rest is. The rest is dropped. */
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
