import { inspect } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  classify,
  createPipeline,
  getHttpClientToken,
  HttpClient,
  HttpStatusError,
  InjectHttpClient,
  ResilienceModule,
} from 'nestjs-resilience-starter';
import { Agent, ProxyAgent } from 'undici';
import { bootApp } from '../../../../test/support/boot.js';
import { afterTest } from '../../../../test/support/cleanup.js';
import { bootClient, failureOf, Sms } from '../../../../test/support/http-client.js';
import { serve } from '../../../../test/support/http-server.js';
import { eventually, freePort } from '../../../../test/support/servers.mjs';

describe('the URL of a request', () => {
  it.each([
    ['/v1', '/messages', '/v1/messages'],
    ['/v1/', 'messages?to=a%20b', '/v1/messages?to=a%20b'],
    ['/v1', '', '/v1'],
    ['/v1', '?page=2', '/v1?page=2'],
    ['/v1?key=k&page=1', '/messages?page=2', '/v1/messages?key=k&page=2'],
    ['/v1', 'messages:batch', '/v1/messages:batch'],
    ['', '//other.invalid/x', '//other.invalid/x'],
    ['', '\\\\other.invalid/x', '///other.invalid/x'],
    ['', '@other.invalid', '/@other.invalid'],
    ['', '.other.invalid', '/.other.invalid'],
  ])('under %p with %p is %p, on the same host', async (base, path, sent) => {
    const server = await serve();

    await (await bootClient({ baseUrl: server.url + base })).fetch(path);

    expect(server.requests.map(({ url }) => url)).toEqual([sent]);
  });

  it('may be a full URL on the same host, or on any when there is no base URL', async () => {
    const server = await serve();

    await (await bootClient({ baseUrl: `${server.url}/v1` })).fetch(`${server.url}/next`);
    await (await bootClient({})).fetch(new URL('/any', server.url));

    expect(server.requests.map(({ url }) => url)).toEqual(['/next', '/any']);
  });

  it('is refused, unsent and unquoted, when it leaves the base URL or is no URL', async () => {
    const [server, other] = [await serve(), await serve()];
    const http = await bootClient({ baseUrl: `${server.url}/v1` });
    const refusals = {
      'another host': http.fetch(`${other.url}/?key=hunter2`),
      'climbs out': http.fetch('/%2e%2e/v1-admin?key=hunter2'),
      'not valid': http.fetch('http://app:hunter2@'),
      'line break': http.fetch('/', { headers: { authorization: 'hunter2\nx' } }),
    };
    const errors = await Promise.all(Object.values(refusals).map(failureOf));
    errors.push(await failureOf((await bootClient({})).fetch('/hunter2')));

    expect(errors.map(({ message }) => message)).toEqual(
      [...Object.keys(refusals), 'no base-url'].map((reason) => expect.stringContaining(reason)),
    );
    expect(inspect(errors)).not.toContain('hunter2');
    expect(errors.map(classify)).toEqual(
      Array(5).fill({ transient: false, permanent: false, uncertain: false, mayHaveHappened: false }),
    );
    expect([server.requests, other.requests]).toEqual([[], []]);
  });

  it("sends a base URL's credentials as Basic, unless the call has its own, and never prints them", async () => {
    const server = await serve();
    const http = await bootClient({ baseUrl: server.url.replace('//', '//app:hunter%402@') });

    await http.fetch('/');
    await http.fetch('/', { headers: { Authorization: 'Bearer own' } });

    expect(server.requests.map(({ headers }) => headers.authorization)).toEqual([
      `Basic ${btoa('app:hunter@2')}`,
      'Bearer own',
    ]);
    expect(inspect(http, { depth: 9, showHidden: true })).not.toContain('hunter');
  });
});

describe('a response', () => {
  it('is returned as fetch returns it, for any body that fetch sends', async () => {
    const server = await serve((request, response) => request.pipe(response.writeHead(201)));
    const body = new FormData();
    body.set('text', 'Hello');

    const response = await (await bootClient({ baseUrl: server.url })).fetch('/', { method: 'POST', body });

    expect(response).toBeInstanceOf(Response);
    expect([response.status, await response.text()]).toEqual([201, expect.stringContaining('Hello')]);
  });

  it('of 400 or above throws once, with its status, headers and body, and prints neither of those', async () => {
    const server = await serve((_request, response) =>
      response.writeHead(503, { 'retry-after': '2', 'set-cookie': 'hunter2' }).end('hunter2 is busy'),
    );

    const error = await failureOf((await bootClient({ baseUrl: server.url })).fetch('/hunter2?key=hunter2'));

    expect(error).toBeInstanceOf(HttpStatusError);
    expect([error.status, error.body, error.headers.get('retry-after')]).toEqual([503, 'hunter2 is busy', '2']);
    expect(error.message).toBe('HTTP client "sms" got status 503.');
    expect(inspect(error) + JSON.stringify(error)).not.toContain('hunter2');
    expect(server.requests).toHaveLength(1);
  });

  it("that throws does not become the app's own answer", async () => {
    @Controller()
    class Reminders {
      @InjectHttpClient('sms') private readonly http!: HttpClient;
      @Get() send() {
        return this.http.fetch('/');
      }
    }
    const server = await serve((_request, response) => response.writeHead(401).end('Bad key'));
    const { url } = await bootApp({
      controllers: [Reminders],
      config: { http: { instances: { sms: { baseUrl: server.url } } } },
    });

    expect(await (await fetch(url)).json()).toEqual({ statusCode: 500, message: 'Internal server error' });
  });

  const repeat = (response, text) => {
    const timer = setInterval(() => response.write(text), 20);
    response.on('close', () => clearInterval(timer));
  };

  it.each([
    ['has no end', (response) => repeat(response, 'x'.repeat(10_000)), /^x{8192}$/],
    ['trickles', (response) => repeat(response, 'x'), /^x{1,99}$/],
    ['stalls', (response) => response.write('Half'), /^Half$/],
    ['breaks off', (response) => response.write('Half', () => response.socket.end()), /^(Half)?$/],
  ])('whose error body %s still throws, and frees the connection', async (_title, send, body) => {
    const server = await serve((_request, response) => send(response.writeHead(500)));

    const error = await failureOf((await bootClient({ baseUrl: server.url })).fetch('/'));

    expect([error.status, error.body]).toEqual([500, expect.stringMatching(body)]);
    await eventually(() => server.requests[0].socket.destroyed);
  });

  it('to HEAD throws with an empty body', async () => {
    const server = await serve((_request, response) => response.writeHead(404).end());

    expect((await failureOf((await bootClient({ baseUrl: server.url })).fetch('/', { method: 'HEAD' }))).body).toBe('');
  });
});

describe('waiting', () => {
  it('ends after read-timeout of silence, before the headers or within the body', async () => {
    const server = await serve((request, response) => request.url === '/body' && response.write('Half'));
    const http = await bootClient({ baseUrl: server.url, readTimeout: '500ms' });

    const errors = await Promise.all(['/', '/body'].map((path) => failureOf(http.fetch(path).then((r) => r.text()))));

    expect(errors.map(({ cause }) => cause.code)).toEqual(['UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_BODY_TIMEOUT']);
  });

  it('ends after connect-timeout when the handshake is never answered', async () => {
    const server = await serve();
    server.http
      .removeAllListeners('connection')
      .on('connection', (socket) => socket.resume().on('end', () => socket.end()));
    const http = await bootClient({ baseUrl: server.url.replace('http', 'https'), connectTimeout: '200ms' });

    const error = await failureOf(http.fetch('/'));

    expect(error.cause.message).toContain('200ms');
    expect(classify(error)).toEqual({ transient: true, permanent: false, uncertain: false, mayHaveHappened: false });
  });

  it.each(['the attempt', "the call's own signal"])(
    'ends with %s, and the server sees the request go',
    async (ender) => {
      const server = await serve(() => {});
      const http = await bootClient({ baseUrl: server.url });
      const [outer, own] = [new AbortController(), new AbortController()];
      let fetched;
      const work = () => (fetched = http.fetch('/', { signal: own.signal }));
      void failureOf(createPipeline({ timeLimit: { duration: '1m' } }).execute(work, { signal: outer.signal }));
      await eventually(() => server.requests.length === 1);

      (ender === 'the attempt' ? outer : own).abort('Enough');

      expect(await failureOf(fetched)).toBe('Enough');
      await eventually(() => server.requests[0].socket.destroyed);
    },
  );
});

describe('the clients of an app', () => {
  it('exist when forRoot or forRootAsync was evaluated before the class that names them', async () => {
    const server = await serve();
    const config = { http: { instances: { 'late-comer': { baseUrl: server.url } } } };
    const modules = [
      ResilienceModule.forRoot({ config }),
      ResilienceModule.forRootAsync({ useFactory: async () => ({ config }) }),
    ];
    @Injectable()
    class Late {
      constructor(@InjectHttpClient('lateComer') readonly http: HttpClient) {}
    }

    for (const resilience of modules)
      await (await bootApp({ resilience, providers: [Late] })).app.get(Late).http.fetch('/');

    expect(server.requests).toHaveLength(2);
  });

  it('share no connection with another app, and close theirs with it', async () => {
    const server = await serve();
    const boot = () => bootApp({ providers: [Sms], config: { http: { instances: { sms: { baseUrl: server.url } } } } });
    const [{ app: one }, { app: other }] = [await boot(), await boot()];
    for (const app of [one, other]) await (await app.get(Sms).http.fetch('/')).text();

    await one.close();

    await eventually(() => server.requests[0].socket.destroyed);
    expect(server.requests[1].socket.destroyed).toBe(false);
  });

  it('go through a given dispatcher, keep their read-timeout, and leave it open', async () => {
    const proxy = await serve((request, response) => request.url.endsWith('/stall') || response.end());
    const sms = new ProxyAgent({ uri: proxy.url, proxyTunnel: false });
    afterTest(() => sms.destroy());
    const baseUrl = `http://127.0.0.1:${await freePort()}`;
    const config = { http: { instances: { sms: { baseUrl, readTimeout: '1s' } } } };
    const { app } = await bootApp({ providers: [Sms], config, options: { dispatchers: { sms } } });

    await app.get(Sms).http.fetch('/messages');
    const error = await failureOf(app.get(Sms).http.fetch('/stall'));
    await app.close();

    expect(proxy.requests[0].url).toBe(`${baseUrl}/messages`);
    expect(error.cause.code).toBe('UND_ERR_HEADERS_TIMEOUT');
    expect((await sms.request({ origin: baseUrl, path: '/', method: 'GET' })).statusCode).toBe(200);
  });

  it('fail the start on a dispatcher that is misnamed or is none, and warn of unused settings', async () => {
    await expect(bootClient({}, { dispatchers: { smss: new Agent() } })).rejects.toThrow(
      'dispatchers.smss fits no client',
    );
    await expect(bootClient({}, { dispatchers: { sms: {} } })).rejects.toThrow('must be an undici dispatcher');
    expect(() => InjectHttpClient('')).toThrow('needs a name');
    const { logs } = await bootApp({ config: { http: { instances: { smss: { readTimeout: '1s' } } } } });
    expect(logs).toContainEqual(expect.stringContaining('resilience.http.instances.smss is not used'));
  });

  it('send nothing when turned off', async () => {
    const server = await serve();
    const { app } = await bootApp({ providers: [Sms], config: { http: { enabled: false } } });

    await expect(app.get(Sms).http.fetch(server.url)).rejects.toThrow('resilience.http.enabled is false');
    expect(server.requests).toEqual([]);
  });

  it("can be replaced in a user's test", async () => {
    const fake = { fetch: async () => new Response() };
    const module = await Test.createTestingModule({ imports: [ResilienceModule.forRoot()], providers: [Sms] })
      .overrideProvider(getHttpClientToken('sms'))
      .useValue(fake)
      .compile();
    afterTest(() => module.close());

    expect(module.get(Sms).http).toBe(fake);
  });

  it('can be replaced in the test of an app that gives them settings and a dispatcher', async () => {
    const config = { http: { instances: { sms: { readTimeout: '1s' } } } };
    const resilience = ResilienceModule.forRoot({ config, dispatchers: { sms: new Agent() } });
    const module = await Test.createTestingModule({ imports: [resilience], providers: [Sms] })
      .overrideProvider(getHttpClientToken('sms'))
      .useValue({})
      .compile();
    afterTest(() => module.close());

    await expect(module.init()).resolves.toBe(module);
  });
});
