import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { describe, expect, it } from '@jest/globals';
import { classify, createPipeline, HttpStatusError, TimeLimitExceededError } from 'nestjs-resilience-starter';
import { ManualClock } from 'nestjs-resilience-starter/testing';
import { bootClient, failureOf } from '../../../../test/support/http-client.js';
import { serve } from '../../../../test/support/http-server.js';
import { eventually, freePort } from '../../../../test/support/servers.mjs';

const CHUNK = 'x'.repeat(100);
const WHOLE = CHUNK.repeat(10);

async function* chunks() {
  for (let count = 0; count < 10; count++) yield Buffer.from(CHUNK);
}

/** Answers with these statuses and then with 200. `bodies` has each body that arrived to its end. */
async function serveUploads(...statuses: number[]) {
  const bodies: string[] = [];
  const server = await serve(async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    bodies.push(body);
    response.writeHead(statuses.shift() ?? 200).end();
  });
  return { ...server, bodies };
}

const post = (body: any): any => ({ method: 'POST', body, duplex: 'half', idempotent: true });

function withRetries(work) {
  return createPipeline({ retry: { maxRetries: 5, delay: 0 } }).execute(work);
}

function expectEndedBy503(error) {
  expect(error.code).toBe('ERR_BODY_ALREADY_READ');
  expect(error.message).toContain('inside the retried method');
  expect(error.cause).toBeInstanceOf(HttpStatusError);
  expect(error.cause.status).toBe(503);
  expect(classify(error)).toMatchObject({ permanent: true, mayHaveHappened: true });
}

const STREAMS: [string, () => unknown][] = [
  ['an async generator', chunks],
  ['a Node stream', () => Readable.from(chunks())],
  ['a web stream', () => Readable.toWeb(Readable.from(chunks()))],
  [
    'an async iterable over a cursor',
    () => {
      const cursor = chunks();
      return { [Symbol.asyncIterator]: () => ({ next: () => cursor.next() }) };
    },
  ],
];

describe.each(STREAMS)('a body that is %s', (_title, makeBody) => {
  it('is sent once, and the retry ends the call with the real failure as its cause', async () => {
    const server = await serveUploads(503);
    const http = await bootClient({ baseUrl: server.url });
    const body = makeBody();
    let attempts = 0;

    const error = await failureOf(
      withRetries(() => {
        attempts++;
        return http.fetch('/', post(body));
      }),
    );

    expect(server.bodies).toEqual([WHOLE]);
    expectEndedBy503(error);
    expect(attempts).toBe(2);
  });

  it('is retried whole when each attempt makes its own', async () => {
    const server = await serveUploads(503);
    const http = await bootClient({ baseUrl: server.url });

    await withRetries(() => http.fetch('/', post(makeBody())));

    expect(server.bodies).toEqual([WHOLE, WHOLE]);
  });

  it('is not shared out between two requests at once, even of two clients', async () => {
    const server = await serveUploads();
    const clients = [await bootClient({ baseUrl: server.url }), await bootClient({ baseUrl: server.url })];
    const body = makeBody();

    const outcomes = await Promise.allSettled(clients.map((http) => http.fetch('/', post(body))));

    expect(server.bodies).toEqual([WHOLE]);
    expect(outcomes).toMatchObject([{ status: 'fulfilled' }, { reason: { code: 'ERR_BODY_ALREADY_READ' } }]);
  });

  it('is still whole after a request that was refused before any of it was read', async () => {
    const server = await serveUploads();
    const http = await bootClient({ baseUrl: server.url });
    const body = makeBody();

    const error = await failureOf(http.fetch('/', { ...post(body), signal: AbortSignal.abort('Not now') }));
    await http.fetch('/', post(body));

    expect(error).toBe('Not now');
    expect(server.bodies).toEqual([WHOLE]);
  });
});

describe('a streamed body', () => {
  it('does not send its second half after a time limit cut the first short', async () => {
    const server = await serveUploads();
    const http = await bootClient({ baseUrl: server.url });
    const clock = new ManualClock();
    let resume;
    const parts = [Buffer.from('first'), new Promise((resolve) => (resume = resolve)), Buffer.from('last')];
    const next = async () => ({ done: parts.length === 0, value: await parts.shift() });
    const body = { [Symbol.asyncIterator]: () => ({ next }) };
    const pipeline = createPipeline({ clock, retry: { delay: 10 }, timeLimit: { duration: 1000 } });
    const failed = failureOf(pipeline.execute(() => http.fetch('/', post(body))));
    await eventually(() => server.requests.length === 1);

    await clock.advance(1000);
    resume(Buffer.from('middle'));
    await clock.advance(10);

    expect((await failed).cause).toBeInstanceOf(TimeLimitExceededError);
    expect(server.bodies).toEqual([]);
  });

  it('arrives whole or not at all after a refused connection', async () => {
    const server = await serveUploads();
    const closed = `http://127.0.0.1:${await freePort()}`;
    const http = await bootClient({});
    const body = chunks();

    const outcome = await failureOf(
      withRetries(({ attempt }) => http.fetch(attempt === 1 ? closed : server.url, post(body))),
    );

    // Whether fetch reads ahead of the connection depends on Node's version.
    if (server.bodies.length > 0) expect(server.bodies).toEqual([WHOLE]);
    else expect(outcome.cause.cause.code).toBe('ECONNREFUSED');
  });

  it('is not sent empty when each attempt wraps one source anew', async () => {
    const server = await serveUploads(503);
    const http = await bootClient({ baseUrl: server.url });
    const source = chunks();

    const error = await failureOf(withRetries(() => http.fetch('/', post(Readable.from(source)))));

    expect(server.bodies).toEqual([WHOLE]);
    expectEndedBy503(error);
  });

  it('may be empty, on a retry too', async () => {
    const server = await serveUploads(503);
    const http = await bootClient({ baseUrl: server.url });

    await withRetries(() => http.fetch('/', post(Readable.from([]))));

    expect(server.bodies).toEqual(['', '']);
  });

  it('is refused when something else has read from it', async () => {
    const server = await serveUploads();
    const http = await bootClient({ baseUrl: server.url });
    const body = Readable.from(chunks());
    await body[Symbol.asyncIterator]().next();

    expect((await failureOf(http.fetch('/', post(body)))).code).toBe('ERR_BODY_ALREADY_READ');
    expect(server.requests).toEqual([]);
  });

  it("fails the request with its source's error, and the server gets no complete body", async () => {
    const server = await serveUploads();
    const http = await bootClient({ baseUrl: server.url });
    async function* broken() {
      yield Buffer.from(CHUNK);
      throw new Error('The disk is gone');
    }

    expect((await failureOf(http.fetch('/', post(broken())))).cause.message).toContain('The disk is gone');
    expect(server.bodies).toEqual([]);
  });
});

describe.each([
  ['the first argument', (http, request) => http.fetch(request)],
  ['the options', (http, request) => http.fetch('/orders', request)],
])('a Request as %s', (_title, send) => {
  it('is sent with its method, headers and body, once', async () => {
    const server = await serveUploads(503);
    const http = await bootClient({ baseUrl: server.url });
    const request = new Request(`${server.url}/orders`, { method: 'PUT', headers: { 'x-id': '7' }, body: WHOLE });

    const error = await failureOf(withRetries(() => send(http, request)));

    expect(server.bodies).toEqual([WHOLE]);
    expect(server.requests[0]).toMatchObject({ method: 'PUT', url: '/orders', headers: { 'x-id': '7' } });
    expectEndedBy503(error);
  });

  it('is retried when it has no body', async () => {
    const server = await serveUploads(503);
    const http = await bootClient({ baseUrl: server.url });
    const request = new Request(`${server.url}/orders`, { method: 'DELETE' });

    await withRetries(() => send(http, request));

    expect(server.requests.map(({ method, url }) => `${method} ${url}`)).toEqual(Array(2).fill('DELETE /orders'));
  });
});

it.each([
  ['text', WHOLE],
  ['a Buffer', Buffer.from(WHOLE)],
  ['a Blob', new Blob([WHOLE])],
])('a body that is %s is sent whole by every attempt', async (_title, body) => {
  const server = await serveUploads(503);
  const http = await bootClient({ baseUrl: server.url });

  await withRetries(() => http.fetch('/', { method: 'PUT', body }));

  expect(server.bodies).toEqual([WHOLE, WHOLE]);
});
