// An answer is taken as it leaves, so that it is what the caller got: after the app's serializers and filters.
import type { ServerResponse } from 'node:http';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { raw } from '../routes/http-errors.js';

const MAX_BODY_BYTES = 1024 * 1024;
const KEPT_HEADERS = ['content-type', 'location'];

export interface Answer {
  readonly status: number;
  readonly headers: Record<string, string>;
  /** In base64. Undefined for a body that is too large, compressed or a stream. */
  readonly body?: string | undefined;
}

/** What Express's response and Fastify's reply have in common. */
export interface Reply extends ServerResponse {
  status(status: number): unknown;
  header(name: string, value: string): unknown;
  send(body?: Buffer): unknown;
}

/** Called once, and never rejects. The answer waits for it, so that a repeat which follows at once finds it stored. */
type Keep = (answer: Answer) => Promise<void>;

export function replay(reply: Reply, { status, headers, body }: Answer): void {
  reply.status(status);
  reply.header('Idempotent-Replayed', 'true');
  for (const [name, value] of Object.entries(headers)) reply.header(name, value);
  reply.send(body ? Buffer.from(body, 'base64') : undefined);
}

export function fastifyWatcher(adapter: AbstractHttpAdapter): typeof watchExpress {
  const keepers = new WeakMap<Reply, Keep>();
  const waiting = new WeakSet<Reply>();
  adapter.getInstance().addHook('onSend', (_request: unknown, reply: Reply, payload: unknown, done: () => void) => {
    // When the caller has gone, Fastify 4 takes an answer that waits here for unsent, and sends an empty one too.
    if (waiting.has(reply)) return;
    const keep = keepers.get(reply);
    if (!keep) return done();

    keepers.delete(reply);
    waiting.add(reply);
    keep(answerOf(reply, bytesOf(payload)))
      .then(() => {
        waiting.delete(reply);
        done();
      })
      .catch((error: Error) => raw(reply).destroy(error));
  });

  return (reply, keep) => {
    keepers.set(reply, keep);
    // A handler that writes to Node's own response goes around the hook. Over HTTP/2, a reset is a `finish` too.
    const response = raw(reply);
    response.once('finish', () => {
      if (response.writableEnded && keepers.delete(reply)) void keep({ status: response.statusCode, headers: {} });
    });
  };
}

/** Express has no hook. As its `compression` and `express-session` do, this stands in front of one response's methods. */
export function watchExpress(response: Reply, keep: Keep): void {
  const write = response.write.bind(response);
  const end = response.end.bind(response);
  let keeping: Promise<void> | undefined;
  let isEnding = false;

  response.write = (...args: unknown[]): boolean => {
    keeping ??= keep(answerOf(response, undefined));
    return Reflect.apply(write, response, args);
  };

  response.end = (...args: unknown[]): Reply => {
    if (isEnding) return response;
    const [chunk, encoding] = args.filter((argument) => typeof argument !== 'function');
    const answer = answerOf(response, bytesOf(chunk, encoding as BufferEncoding | undefined));
    // This sends nothing yet, but keeps a late error from changing the answer.
    if (!response.headersSent) response.writeHead(response.statusCode);
    isEnding = true;
    keeping ??= keep(answer);
    keeping.then(() => Reflect.apply(end, response, args)).catch((error: Error) => response.destroy(error));
    return response;
  };
}

function bytesOf(body: unknown, encoding?: BufferEncoding): Buffer | undefined {
  if (body == null) return Buffer.alloc(0);
  if (typeof body !== 'string' && !ArrayBuffer.isView(body)) return undefined;
  if (Buffer.byteLength(body as string, encoding) > MAX_BODY_BYTES) return undefined;
  return Buffer.from(body as string, encoding);
}

function answerOf(reply: Reply, bytes: Buffer | undefined): Answer {
  const present = KEPT_HEADERS.filter((name) => reply.getHeader(name) !== undefined);
  const headers = Object.fromEntries(present.map((name) => [name, String(reply.getHeader(name))]));
  const isPlain = reply.getHeader('content-encoding') === undefined;
  return { status: reply.statusCode, headers, body: isPlain ? bytes?.toString('base64') : undefined };
}
