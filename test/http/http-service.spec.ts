import { text } from 'node:stream/consumers';
import { describe, expect, it } from '@jest/globals';
import { HttpModule, HttpService } from '@nestjs/axios';
import axios, { AxiosError } from 'axios';
import axiosRetry from 'axios-retry';
import { classify, RetryPolicy, TimeLimitPolicy } from 'nestjs-resilience-starter';
import { firstValueFrom } from 'rxjs';
import { bootApp } from '../support/boot.js';
import { failureOf } from '../support/http-client.js';
import { serve } from '../support/http-server.js';
import { eventually } from '../support/servers.mjs';

const retry = () => new RetryPolicy({ maxRetries: 2, delay: 1, onEvent: () => {} });
const limit = (duration) => new TimeLimitPolicy({ duration });
const dropping = () => serve((_request, response) => response.destroy());

async function boot(module: any = HttpModule.register({ proxy: false }), config = {}) {
  const { app } = await bootApp({ adapter: 'none', imports: [module], config });
  const http: HttpService = app.get(HttpService);
  return { app, http, post: (url, options?) => firstValueFrom(http.post(url, { cents: 100 }, options)) };
}

describe("a request of Nest's HttpService", () => {
  it.each([
    ['a POST', {}, 1],
    ['a POST with a key', { headers: { 'Idempotency-Key': 'a' } }, 3],
    ['a POST that says idempotent: true', { idempotent: true }, 3],
  ])('whose reply is lost, if it is %s with %j, is sent %i time(s)', async (_what, options, requests) => {
    const [bank, { post }] = [await dropping(), await boot()];

    const error = await failureOf(retry().execute(() => post(bank.url, options)));

    expect([bank.requests.length, classify(error).uncertain]).toEqual([requests, true]);
  });

  it('is not sent again under a new key', async () => {
    const [bank, { post }] = [await dropping(), await boot()];

    await failureOf(retry().execute(({ attempt }) => post(bank.url, { headers: { 'Idempotency-Key': `${attempt}` } })));

    expect(bank.requests).toHaveLength(1);
  });

  it('is retried as a GET, and as a POST when its module says idempotent: true', async () => {
    const bank = await dropping();
    const [plain, search] = [await boot(), await boot(HttpModule.register({ idempotent: true } as any))];

    await failureOf(retry().execute(() => firstValueFrom(plain.http.get(bank.url))));
    await failureOf(retry().execute(() => search.post(bank.url)));

    expect(bank.requests).toHaveLength(6);
  });

  it("aborts with its attempt, and with the caller's own signal", async () => {
    const [bank, { post }] = [await serve(() => {}), await boot()];

    const expired = await failureOf(limit(300).execute(() => post(bank.url)));
    const cancelled = await failureOf(limit('1m').execute(() => post(bank.url, { signal: AbortSignal.timeout(300) })));

    expect([expired.name, classify(expired).uncertain]).toEqual(['TimeLimitExceededError', true]);
    expect([cancelled.code, classify(cancelled).uncertain]).toEqual(['ERR_CANCELED', true]);
    await eventually(() => bank.requests.every(({ socket }) => socket.destroyed));
  });

  it.each(['get', 'post'])("takes a polyfill's signal for a %s, as axios does", async (method) => {
    const [bank, { http }] = [await serve(() => {}), await boot()];
    const signal = Object.assign(new EventTarget(), { aborted: false });
    const send = () => http.axiosRef.request({ method, url: bank.url, signal });

    const failing = failureOf(limit('1m').execute(send));
    await Promise.race([failing, eventually(() => bank.requests.length === 1)]);
    signal.aborted = true;
    signal.dispatchEvent(new Event('abort'));

    expect(await failing).toMatchObject({ code: 'ERR_CANCELED' });
  });

  it('passes on the time that is left, and believes a refusal, when propagation is on', async () => {
    const bank = await serve((_request, response) => response.writeHead(503, { 'x-request-handled': 'no' }).end());
    const { post } = await boot(undefined, { propagation: { enabled: true } });

    const error = await failureOf(retry().execute(() => limit('10s').execute(() => post(bank.url))));

    expect([bank.requests.length, classify(error).uncertain]).toEqual([3, false]);
    expect(Math.round(bank.requests[0].headers['x-request-timeout-ms'] / 5000)).toBe(2);
  });

  it('looks the same to the server and to the app, guarded or not', async () => {
    const bank = await serve(async (request, response) => {
      const seen = { url: request.url, headers: request.headers, body: await text(request) };
      response.writeHead(402, { 'content-type': 'application/json' }).end(JSON.stringify(seen));
    });
    const defaults = {
      baseURL: `${bank.url}/v1`,
      headers: { a: '1', b: '2' },
      params: { c: 3 },
      auth: { username: 'u', password: 'p' },
    };
    const { http, post } = await boot(HttpModule.register(defaults));
    let intercepted = 0;
    http.axiosRef.interceptors.request.use((request) => (intercepted++, request.headers.delete('b'), request));

    const plain = await failureOf(post('/charges'));
    const guarded = await failureOf(retry().execute(() => post('/charges')));

    expect(guarded).toBeInstanceOf(AxiosError);
    expect(guarded.response.data).toEqual(plain.response.data);
    expect(guarded.response.data).toMatchObject({ url: '/v1/charges?c=3', body: '{"cents":100}' });
    expect(guarded.config.adapter).toEqual(plain.config.adapter);
    expect(intercepted).toBe(2);
  });

  it("stays uncertain when axios-retry's second request is refused", async () => {
    const bank = await serve((_, response) => (bank.requests[1] ? response.writeHead(402).end() : response.destroy()));
    const { http, post } = await boot();
    axiosRetry(http.axiosRef, { retries: 1, retryCondition: () => true });

    const error = await failureOf(retry().execute(() => post(bank.url)));

    expect([bank.requests.length, error.status, classify(error).uncertain]).toEqual([2, 402, true]);
  });

  it("is joined on axios's default instance too, until the app closes", async () => {
    const [bank, { app }] = [await dropping(), await boot(HttpModule)];
    const pay = () => failureOf(retry().execute(() => axios.post(bank.url)));

    await pay();
    expect(bank.requests).toHaveLength(1);

    await app.close();
    await pay();
    expect(bank.requests).toHaveLength(4);
  });
});
