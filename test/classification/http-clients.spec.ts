import { once } from 'node:events';
import http2 from 'node:http2';
import { describe, expect, it } from '@jest/globals';
import axios from 'axios';
import axiosRetry from 'axios-retry';
import { getHttpClientToken, RetryPolicy } from 'nestjs-resilience-starter';
import * as undici from 'undici';
import { bootApp } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { serve } from '../support/http-server.js';
import { freePort } from '../support/servers.mjs';
import {
  ANSWER_IN_DOUBT,
  breakerAfterFiveFailures,
  expectFailure,
  IN_DOUBT,
  NEITHER,
  NEVER_SENT,
  PERMANENT,
  SAFE_TO_RETRY,
} from './outcomes.js';

/** Only a bank that stalls meets a timeout, and that is long enough for the request to arrive. */
const patienceFor = (url) => (url.endsWith('/stalls') ? 3000 : 30_000);
const token = getHttpClientToken('bank');

function agent(options = {}) {
  const dispatcher = new undici.Agent(options);
  afterTest(() => dispatcher.destroy());
  return dispatcher;
}

// fetch does not throw on a status, so its users write this.
async function checked(response) {
  if (!response.ok) throw Object.assign(new Error('Bad status'), { response });
  return response.text();
}

const request = { method: 'POST', body: 'charge' } as const;
const CLIENTS: Record<string, (url: string, signal?: AbortSignal) => Promise<unknown>> = {
  fetch: (url, signal = AbortSignal.timeout(patienceFor(url))) => fetch(url, { ...request, signal }).then(checked),
  async undici(url, signal) {
    const dispatcher = agent({ headersTimeout: patienceFor(url), bodyTimeout: patienceFor(url) }).compose(
      undici.interceptors.responseError(),
    );
    return (await undici.request(url, { ...request, signal, dispatcher })).body.text();
  },
  axios: (url, signal) => axios.post(url, request.body, { signal, timeout: patienceFor(url), proxy: false }),
  async HttpClient(url, signal) {
    const { app } = await bootApp({ adapter: 'none', config: { http: { readTimeout: patienceFor(url) } } });
    return (await app.get(token).fetch(url, { ...request, signal })).text();
  },
};

const answer = (status, headers?) => (response) => response.writeHead(status, headers).end('No');
const midBody = (then) => (response) =>
  response.writeHead(200, { 'content-length': 99 }).write('Half', () => setTimeout(() => then(response.socket), 50));

/** How the bank fails, whether it has charged by then, and how that should read. */
const FAULTS: [string, (response) => unknown, boolean, object][] = [
  ['resets', (response) => response.socket.resetAndDestroy(), true, IN_DOUBT],
  ['closes', (response) => response.socket.end(), true, IN_DOUBT],
  ['resets in mid-body', midBody((socket) => socket.resetAndDestroy()), true, IN_DOUBT],
  ['closes in mid-body', midBody((socket) => socket.end()), true, IN_DOUBT],
  [
    'closes for good in mid-body',
    (response) => midBody((socket) => socket.end())(response.setHeader('connection', 'close')),
    true,
    IN_DOUBT,
  ],
  ['stalls', () => {}, true, IN_DOUBT],
  ['stalls in mid-body', midBody(() => {}), true, IN_DOUBT],
  ['answers 503', answer(503, { 'retry-after': '0' }), true, { ...IN_DOUBT, retryAfterMs: 0 }],
  ['answers 429', answer(429, { 'retry-after': '0.01' }), false, { ...SAFE_TO_RETRY, retryAfterMs: 10 }],
  ['answers 408', answer(408), false, IN_DOUBT],
  ['answers 400', answer(400), false, PERMANENT],
  ['answers 501', answer(501), false, NEITHER],
];

const payment = () => new RetryPolicy({ idempotent: false, delay: 1, includes: ['Error', 'transient'] });

describe.each(Object.keys(CLIENTS))('a payment through %s', (name) => {
  const post = CLIENTS[name];

  it.each(FAULTS)('is charged at most once when the bank %s', async (title, fail, chargesFirst, expected: any) => {
    let charges = 0;
    const bank = await serve((_request, response) => {
      const isFirst = bank.requests.length === 1;
      if (chargesFirst || !isFirst) charges++;
      return isFirst ? fail(response) : response.end();
    });
    const url = title.startsWith('stalls') ? `${bank.url}/stalls` : bank.url;
    const attempts: Promise<unknown>[] = [];

    await Promise.allSettled([payment().execute(({ attempt }) => (attempts[attempt - 1] = post(url)))]);

    await expectFailure(attempts[0], expected);
    expect(bank.requests).toHaveLength(expected.mayHaveHappened ? 1 : 2);
    expect(charges).toBe(chargesFirst || !expected.mayHaveHappened ? 1 : 0);
  });

  it('is tried again when the bank refuses the connection, and charged once', async () => {
    const bank = await serve();
    const closed = `http://127.0.0.1:${await freePort()}`;

    await expectFailure(post(closed), SAFE_TO_RETRY);
    await payment().execute(({ attempt }) => post(attempt < 3 ? closed : bank.url));

    expect(bank.requests).toHaveLength(1);
  });

  it('is in doubt when its signal times out, and neither transient nor permanent when cancelled', async () => {
    const cancel = new AbortController();
    const bank = await serve((incoming) => incoming.url === '/cancel' && cancel.abort());

    await expectFailure(post(bank.url, AbortSignal.timeout(200)), IN_DOUBT);
    await expectFailure(post(`${bank.url}/cancel`, cancel.signal), NEITHER);
  });

  it('was never sent when its URL is not one', async () => {
    await expectFailure(post('http://'), NEVER_SENT);
  });
});

const throughFetchAdapter = (url, options?) => axios.post(url, 'charge', { adapter: 'fetch', ...options });
const closedPort = async () => `http://127.0.0.1:${await freePort()}`;
const answering = async (status) => (await serve((_request, response) => answer(status)(response))).url;
const redirecting = (location, status = 303) => serve((_, response) => response.writeHead(status, { location }).end());

describe.each([
  ['fetch', CLIENTS.fetch],
  ['axios', CLIENTS.axios],
  ["axios's fetch adapter", throughFetchAdapter],
  ['HttpClient', CLIENTS.HttpClient],
])('a payment through %s that was taken, and redirected to its receipt', (_name, post) => {
  it.each([
    ['refuses the connection', closedPort, IN_DOUBT],
    ['answers 429', () => answering(429), IN_DOUBT],
    ['answers 401', () => answering(401), ANSWER_IN_DOUBT],
  ])('is in doubt when that %s', async (_what, receipt, expected) => {
    const bank = await redirecting(await receipt());

    await expectFailure(
      payment().execute(() => post(bank.url)),
      expected,
    );

    expect(bank.requests).toHaveLength(1);
  });
});

describe('a redirect', () => {
  it("of one payment through fetch does not keep another's refusal from being retried", async () => {
    const [redirector, bank, closed] = [await redirecting(await closedPort()), await serve(), await closedPort()];
    const redirected = payment().execute(() => CLIENTS.fetch(redirector.url));

    await payment().execute(async ({ attempt }) => {
      await expectFailure(redirected, IN_DOUBT);
      return CLIENTS.fetch(attempt === 1 ? closed : bank.url);
    });

    expect(bank.requests).toHaveLength(1);
  });

  it("cannot hide behind axios's fetch adapter when that follows none", async () => {
    await expectFailure(throughFetchAdapter(await closedPort()), IN_DOUBT);
    await expectFailure(throughFetchAdapter(await closedPort(), { maxRedirects: 0 }), SAFE_TO_RETRY);
  });
});

describe('a payment that axios-retry sent again', () => {
  it.each([
    [429, IN_DOUBT],
    [402, ANSWER_IN_DOUBT],
  ])('is in doubt when the second request gets %i', async (status, expected) => {
    const bank = await serve((_, response) => (bank.requests[1] ? answer(status)(response) : response.destroy()));
    const client = axios.create({ proxy: false });
    axiosRetry(client, { retries: 1, retryCondition: () => true });

    await expectFailure(client.post(bank.url), expected);

    expect(bank.requests).toHaveLength(2);
  });
});

describe.each([
  ['axios', (url, headers) => axios.post(url, 'charge', { headers, proxy: false })],
  [
    'HttpClient',
    async (url, headers) => (await bootApp({ adapter: 'none' })).app.get(token).fetch(url, { ...request, headers }),
  ],
])('a 409 through %s', (_name, post) => {
  const keyed = { 'Idempotency-Key': 'payment-1' };

  it('says that the first request with its key still runs, and opens no breaker', async () => {
    const url = await answering(409);

    await expectFailure(post(url, keyed), IN_DOUBT);
    expect(await breakerAfterFiveFailures(() => post(url, keyed))).toBe('closed');
  });

  it('is an answer when the request had no key, or when it is the stored answer of the first', async () => {
    const replaying = await serve((_request, response) => answer(409, { 'idempotent-replayed': 'true' })(response));

    await expectFailure(post(await answering(409), {}), PERMANENT);
    await expectFailure(post(replaying.url, keyed), PERMANENT);
  });
});

describe('a payment over HTTP/2', () => {
  const { NGHTTP2_REFUSED_STREAM, NGHTTP2_INTERNAL_ERROR, NGHTTP2_ENHANCE_YOUR_CALM } = http2.constants;

  async function bank(onStream) {
    const server = http2.createServer().on('session', (session) => afterTest(() => session.destroy()));
    server.on('stream', (stream) => onStream(stream.on('error', () => {})));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    afterTest(() => server.close());
    return `http://127.0.0.1:${(server.address() as any).port}`;
  }

  describe.each([
    [
      'node:http2',
      (url) =>
        once(
          http2
            .connect(url)
            .on('error', () => {})
            .request({ ':method': 'POST' })
            .end(),
          'response',
        ),
    ],
    [
      'undici',
      (url) => {
        const client = new undici.H2CClient(url);
        afterTest(() => client.destroy());
        return client.request({ path: '/', ...request });
      },
    ],
  ])('through %s', (_name, post) => {
    it.each([
      ['refuses the stream', (stream) => stream.close(NGHTTP2_REFUSED_STREAM), SAFE_TO_RETRY],
      ['resets the stream', (stream) => stream.close(NGHTTP2_INTERNAL_ERROR), IN_DOUBT],
      ['asks for calm', (stream) => stream.close(NGHTTP2_ENHANCE_YOUR_CALM), IN_DOUBT],
      ['ends the session', (stream) => stream.session.goaway(NGHTTP2_INTERNAL_ERROR), IN_DOUBT],
    ])('when the bank %s', async (_what, fail, expected) => {
      await expectFailure(post(await bank(fail)), expected);
    });

    it('is safe to retry when the connection is refused', async () => {
      await expectFailure(post(await closedPort()), SAFE_TO_RETRY);
    });
  });
});

describe('a host with two addresses that both refuse', () => {
  const addresses = ['127.0.0.1', '127.0.0.2'].map((address) => ({ address, family: 4 }));
  const lookup: any = (_host, _options, done) => done(null, addresses);

  it('is safe to try again, through fetch and axios', async () => {
    const url = `http://localhost:${await freePort()}`;

    await expectFailure(fetch(url, { dispatcher: agent({ connect: { lookup } }) as any }), SAFE_TO_RETRY);
    await expectFailure(axios.get(url, { lookup, proxy: false }), SAFE_TO_RETRY);
  });

  it('leaves a payment in doubt that was redirected to it', async () => {
    const bank = await redirecting(`http://localhost:${await freePort()}`);
    const dispatcher: any = agent({ connect: { lookup } });
    const { app } = await bootApp({ adapter: 'none', options: { dispatchers: { bank: dispatcher } } });

    await expectFailure(axios.post(bank.url, 'charge', { lookup, proxy: false }), IN_DOUBT);
    await expectFailure(app.get(token).fetch(bank.url, request), IN_DOUBT);
    await expectFailure(
      payment().execute(() => fetch(bank.url, { ...request, dispatcher })),
      IN_DOUBT,
    );

    expect(bank.requests).toHaveLength(3);
  });
});
