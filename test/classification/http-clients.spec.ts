import { describe, expect, it } from '@jest/globals';
import axios from 'axios';
import { getHttpClientToken, RetryPolicy } from 'nestjs-resilience-starter';
import * as undici from 'undici';
import { bootApp } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { serve } from '../support/http-server.js';
import { freePort } from '../support/servers.mjs';
import { expectFailure, IN_DOUBT, NEITHER, NEVER_SENT, PERMANENT, SAFE_TO_RETRY } from './outcomes.js';

const PATIENCE = 1000;
const token = getHttpClientToken('bank');

function agent(options = {}) {
  const dispatcher = new undici.Agent({ headersTimeout: PATIENCE, bodyTimeout: PATIENCE, ...options });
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
  fetch: (url, signal = AbortSignal.timeout(PATIENCE)) => fetch(url, { ...request, signal }).then(checked),
  async undici(url, signal) {
    const dispatcher = agent().compose(undici.interceptors.responseError());
    return (await undici.request(url, { ...request, signal, dispatcher })).body.text();
  },
  axios: (url, signal) => axios.post(url, request.body, { signal, timeout: PATIENCE, proxy: false }),
  async HttpClient(url, signal) {
    const { app } = await bootApp({ adapter: 'none', config: { http: { readTimeout: PATIENCE } } });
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

  it.each(FAULTS)('is charged at most once when the bank %s', async (_title, fail, chargesFirst, expected: any) => {
    let charges = 0;
    const bank = await serve((_request, response) => {
      const isFirst = bank.requests.length === 1;
      if (chargesFirst || !isFirst) charges++;
      return isFirst ? fail(response) : response.end();
    });
    const attempts: Promise<unknown>[] = [];

    await Promise.allSettled([payment().execute(({ attempt }) => (attempts[attempt - 1] = post(bank.url)))]);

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

describe('a payment that was taken and then redirected to its receipt', () => {
  const redirecting = (location) => serve((_request, response) => response.writeHead(303, { location }).end());

  it.each(['axios', 'HttpClient'])('is in doubt when %s is refused the receipt', async (name) => {
    const bank = await redirecting(`http://127.0.0.1:${await freePort()}`);

    await expectFailure(
      payment().execute(() => CLIENTS[name](bank.url)),
      IN_DOUBT,
    );

    expect(bank.requests).toHaveLength(1);
  });

  it.each(['fetch', 'axios', 'HttpClient'])('is in doubt when %s gets 429 for the receipt', async (name) => {
    const bank = await redirecting((await serve((_request, response) => answer(429)(response))).url);

    await expectFailure(
      payment().execute(() => CLIENTS[name](bank.url)),
      IN_DOUBT,
    );

    expect(bank.requests).toHaveLength(1);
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
});
