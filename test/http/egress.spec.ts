import { inspect } from 'node:util';
import { beforeEach, describe, expect, it } from '@jest/globals';
import { classify } from 'nestjs-resilience-starter';
import { Agent, getGlobalDispatcher, MockAgent, Pool, ProxyAgent, setGlobalDispatcher } from 'undici';
import { bootApp } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { bootClient, failureOf, Sms } from '../support/http-client.js';
import { serve } from '../support/http-server.js';
import { eventually, freePort } from '../support/servers.mjs';
import { startProxy } from './proxy.js';

beforeEach(() => {
  const original = { ...process.env };
  for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) delete process.env[name];
  afterTest(() => (process.env = original));
});

function useGlobally(dispatcher) {
  const original = getGlobalDispatcher();
  setGlobalDispatcher(dispatcher);
  afterTest(() => setGlobalDispatcher(original));
  return dispatcher;
}

function proxyAgent(proxy) {
  const agent = new ProxyAgent(proxy.url);
  afterTest(() => agent.destroy());
  return agent;
}

describe("the app's global dispatcher", () => {
  it('carries the requests, even when it was set after the start, and stays open when the app closes', async () => {
    const [server, proxy] = [await serve(), await startProxy()];
    const { app } = await bootApp({ adapter: 'none', providers: [Sms] });
    const agent = useGlobally(proxyAgent(proxy));

    await app.get(Sms).http.fetch(server.url);
    await app.close();

    expect(proxy.tunnels.map(({ url }) => `http://${url}`)).toEqual([server.url]);
    expect((await agent.request({ origin: server.url, path: '/', method: 'GET' })).statusCode).toBe(200);
  });

  it.each([
    ['options', (used) => new Agent({ connect: { lookup: (_host, _options, done) => done(used()) } })],
    ['a factory', (used) => new Agent({ factory: (origin) => used() && new Pool(origin) })],
    ['an interceptor', (used) => new Agent().compose((next) => (options, handler) => used() && next(options, handler))],
  ])('is followed when it is a plain Agent but for %s', async (_title, makeAgent) => {
    const server = await serve();
    const http = await bootClient({ baseUrl: server.url.replace('127.0.0.1', 'localhost') });
    let uses = 0;
    const agent = useGlobally(makeAgent(() => new Error(`Use ${++uses}`)));
    afterTest(() => agent.destroy());

    await failureOf(http.fetch('/'));

    expect(uses).toBe(1);
  });

  it('may be a MockAgent, which matches on the body and may take longer than connect-timeout', async () => {
    const server = await serve();
    const http = await bootClient({ baseUrl: server.url, connectTimeout: '1ms' });
    const mock = useGlobally(new MockAgent());
    mock.disableNetConnect();
    mock.get(server.url).intercept({ method: 'POST', path: '/sms', body: 'Hello' }).reply(503, 'Busy').delay(50);

    const error = await failureOf(http.fetch('/sms', { method: 'POST', body: 'Hello' }));

    expect([error.status, error.body, server.requests]).toEqual([503, 'Busy', []]);
  });

  it('keeps read-timeout', async () => {
    const [server, proxy] = [await serve(() => {}), await startProxy()];
    const http = await bootClient({ baseUrl: server.url, readTimeout: '100ms' });
    useGlobally(proxyAgent(proxy));

    expect((await failureOf(http.fetch('/'))).cause.code).toBe('UND_ERR_HEADERS_TIMEOUT');
    expect(proxy.tunnels).toHaveLength(1);
  });

  it("gives way to a client's own dispatcher", async () => {
    const [server, general, own] = [await serve(), await startProxy(), await startProxy()];
    useGlobally(proxyAgent(general));
    const http = await bootClient({ baseUrl: server.url }, { dispatchers: { sms: proxyAgent(own) } });

    await http.fetch('/');

    expect([general.tunnels.length, own.tunnels.length]).toEqual([0, 1]);
  });
});

describe('the proxy variables', () => {
  it('are ignored by default, as fetch ignores them', async () => {
    const [server, proxy] = [await serve(), await startProxy()];
    process.env.HTTP_PROXY = proxy.url;

    await (await bootClient({ baseUrl: server.url })).fetch('/');

    expect([server.requests.length, proxy.tunnels.length]).toEqual([1, 0]);
  });

  it('are followed with use-env-proxy, with their credentials, but for the hosts in NO_PROXY', async () => {
    const [outside, inside, proxy] = [await serve(), await serve(), await startProxy()];
    process.env.HTTP_PROXY = proxy.url.replace('//', '//app:hunter%402@');
    process.env.NO_PROXY = new URL(inside.url).host;
    const http = await bootClient({ useEnvProxy: true });

    await http.fetch(outside.url);
    await http.fetch(inside.url);

    expect(proxy.tunnels.map(({ url }) => `http://${url}`)).toEqual([outside.url]);
    expect(proxy.tunnels[0].headers['proxy-authorization']).toBe(`Basic ${btoa('app:hunter@2')}`);
    expect(outside.requests[0].headers['proxy-authorization']).toBeUndefined();
    expect(inside.requests).toHaveLength(1);
  });

  it('can be turned off for one client', async () => {
    const [server, proxy] = [await serve(), await startProxy()];
    process.env.HTTP_PROXY = proxy.url;
    const config = { http: { useEnvProxy: true, instances: { sms: { useEnvProxy: false } } } };
    const { app } = await bootApp({ adapter: 'none', providers: [Sms], config });

    await app.get(Sms).http.fetch(server.url);

    expect(proxy.tunnels).toEqual([]);
  });

  it("win over the global dispatcher, unless that is a test's MockAgent", async () => {
    const [server, proxy, other] = [await serve(), await startProxy(), await startProxy()];
    process.env.HTTP_PROXY = proxy.url;
    const http = await bootClient({ baseUrl: server.url, useEnvProxy: true });

    useGlobally(proxyAgent(other));
    await http.fetch('/');
    useGlobally(new MockAgent()).get(server.url).intercept({ path: '/' }).reply(200, 'Mocked');

    expect(await (await http.fetch('/')).text()).toBe('Mocked');
    expect([proxy.tunnels.length, other.tunnels.length]).toEqual([1, 0]);
  });

  it.each(['app:hunter2@127.0.0.1:3128', 'http://app:hunter2@', 'http://app:hunter2%@127.0.0.1:3128'])(
    'stop the start, unquoted, when one holds %p',
    async (value) => {
      process.env.HTTPS_PROXY = value;
      const config = { http: { useEnvProxy: true } };

      const error = await failureOf(bootApp({ adapter: 'none', providers: [Sms], config }));

      expect(error.message).toContain('HTTPS_PROXY must be a URL');
      expect(inspect(error)).not.toContain('hunter2');
    },
  );

  it('make a proxy that is down a transient failure that sent nothing, and never go around it', async () => {
    const server = await serve();
    process.env.HTTP_PROXY = `http://127.0.0.1:${await freePort()}`;

    const error = await failureOf((await bootClient({ baseUrl: server.url, useEnvProxy: true })).fetch('/'));

    expect(classify(error)).toEqual({ transient: true, permanent: false, uncertain: false, mayHaveHappened: false });
    expect(server.requests).toEqual([]);
  });

  it('keep the answer of a proxy that cannot reach the host', async () => {
    process.env.HTTP_PROXY = (await startProxy()).url;
    const http = await bootClient({ baseUrl: `http://127.0.0.1:${await freePort()}`, useEnvProxy: true });

    const error = await failureOf(http.fetch('/'));

    expect(error.cause.cause.message).toContain('Proxy response (502)');
    expect(classify(error)).toEqual({ transient: true, permanent: false, uncertain: false, mayHaveHappened: false });
  });
});

it.each(['use-env-proxy', 'the global dispatcher'])(
  'connect-timeout ends the wait for a tunnel of %s, and a tunnel that opens late carries nothing',
  async (way) => {
    let openTunnel;
    const proxy = await startProxy({ admit: new Promise((resolve) => (openTunnel = resolve)) });
    const server = await serve();
    process.env.HTTP_PROXY = proxy.url;
    if (way === 'the global dispatcher') useGlobally(proxyAgent(proxy));
    const http = await bootClient({
      baseUrl: server.url,
      connectTimeout: '300ms',
      useEnvProxy: way === 'use-env-proxy',
    });
    const connections: any[] = [];
    server.http.on('connection', (socket) => connections.push(socket));

    const error = await failureOf(http.fetch('/late', { method: 'POST', body: 'Pay' }));
    openTunnel();
    await eventually(() => connections.length > 0);
    await fetch(`${server.url}/after`, { dispatcher: proxyAgent(proxy) } as any);

    expect(error.cause.code).toBe('UND_ERR_CONNECT_TIMEOUT');
    expect(classify(error)).toEqual({ transient: true, permanent: false, uncertain: false, mayHaveHappened: false });
    expect(server.requests.map(({ url }) => url)).toEqual(['/after']);
  },
);
