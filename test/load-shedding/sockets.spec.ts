import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect as connectTls } from 'node:tls';
import { describe, expect, it } from '@jest/globals';
import { WebSocket, WebSocketServer } from 'ws';
import { MAX_WAITING } from '../../libs/resilience/src/load-shedding/admission.js';
import { bootApp } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { scrapeMetrics } from '../support/metrics.js';
import { eventually } from '../support/servers.mjs';
import { bootBusyApp, connectTo, get, openConnections, post, prepareFlood, selfSigned } from './busy-app.js';

const statusesOf = (answers: { status: number }[]) => new Set(answers.map(({ status }) => status));
const having = (status: number, answers: any[]) => answers.filter((answer) => answer.status === status);
const SOME_OF_EACH = new Set([200, 503]);

describe.each(['express', 'fastify'])('load shedding on %s', (adapter) => {
  it('answers what it has no time for with 503, before any middleware, and counts it', async () => {
    const passed: string[] = [];
    const setup = (app) => app.use((request, _response, next) => (passed.push(request.url), next()));
    const { port, seen, metric, logs } = await bootBusyApp({ adapter, setup });
    const answers = await (await prepareFlood(port))();

    const [served, refused] = [having(200, answers), having(503, answers)];
    expect(statusesOf(answers)).toEqual(SOME_OF_EACH);
    expect(refused[0].head).toContain('retry-after: 1\r\n');
    expect(JSON.parse(refused[0].body)).toEqual({ statusCode: 503, message: 'Service Unavailable' });
    expect(seen).toHaveLength(served.length);
    expect(passed.filter((url) => url.startsWith('/work'))).toHaveLength(served.length);
    expect(await metric('requests_total', { priority: 'normal', outcome: 'started' })).toBe(served.length);
    expect(await metric('requests_total', { priority: 'normal', outcome: 'refused' })).toBe(refused.length);
    expect(logs).toContainEqual(expect.stringMatching(/^warn: Overloaded/));
  });

  it('refuses nothing while it is off', async () => {
    const { port } = await bootBusyApp({ adapter, loadShedding: { enabled: false } });
    expect(statusesOf(await (await prepareFlood(port))())).toEqual(new Set([200]));
  });

  it("holds requests from the server's other listeners too, without a patch of the server", async () => {
    let heard = 0;
    const setup = (app) => app.getHttpServer().on('request', ({ url }) => (heard += Number(url.startsWith('/work'))));
    const { port, server } = await bootBusyApp({ adapter, setup });
    const answers = await (await prepareFlood(port))();

    expect(statusesOf(answers)).toEqual(SOME_OF_EACH);
    expect(heard).toBe(having(200, answers).length);
    expect(Object.hasOwn(server, 'emit')).toBe(false);
  });

  it('drops a waiting request that a later listener has answered', async () => {
    const { port, server, seen } = await bootBusyApp({ adapter });
    server.on('request', ({ url }, response) => url.endsWith('id=50') && response.end('mine'));
    const answers = await (await prepareFlood(port))();

    expect(statusesOf(answers)).toEqual(SOME_OF_EACH);
    expect(answers[50]!.body).toBe('mine');
    expect(seen).not.toContain('50');
  });

  it('sees work that is done after an await', async () => {
    const { port } = await bootBusyApp({ adapter });
    const connections = await openConnections(port, 250);
    const answers = await Promise.all(connections.map((connection) => connection.ask(get('/later?ms=8'))));
    expect(statusesOf(answers)).toEqual(SOME_OF_EACH);
  });

  it('serves probes, metrics and exempt paths ahead of the queue, and stays ready', async () => {
    const { port, seen } = await bootBusyApp({ adapter, loadShedding: { exempt: ['/admin'] } });
    const paths = ['/health/live', '/health/ready', '/metrics', '/admin?id=admin'];
    const flood = (await prepareFlood(port))();
    const answers = await Promise.all(paths.map(async (path) => (await connectTo(port)).ask(get(path))));
    await flood;

    expect(statusesOf(answers)).toEqual(new Set([200]));
    expect(answers[2]!.body).toMatch(/^resilience_load_shedding_waiting\{.*\} [1-9]/m);
    expect(seen.at(-1)).not.toBe('admin');
  });

  it('serves a request ahead of those with low priority', async () => {
    const { port, metric } = await bootBusyApp({ adapter, loadShedding: { lowPriority: ['/reports'] } });
    const [last] = await openConnections(port, 1);
    const flood = (await prepareFlood(port, '/reports'))();

    expect((await last!.ask(get('/work'))).status).toBe(200);
    const refused = having(503, await flood);
    expect(refused).not.toEqual([]);
    expect(await metric('requests_total', { priority: 'low', outcome: 'refused' })).toBe(refused.length);
  });

  it('gives a request that waited its whole body', async () => {
    const { port } = await bootBusyApp({ adapter });
    const [first, second] = await openConnections(port, 2);
    const text = 'abcdefghi'.repeat(10_000);
    const [, echo] = await Promise.all([first!.ask(get('/work?ms=50')), second!.ask(post('/echo', text))]);
    expect(echo.body).toBe(text);
  });

  it('refuses a large upload, and can serve the next request on its connection', async () => {
    const { port, metric } = await bootBusyApp({ adapter });
    const connections = await openConnections(port, 60);
    const upload = post('/work?ms=20', 'x'.repeat(90_000));
    const floodFirst = connections.map((connection, n) => connection.ask(n < 40 ? get('/work?ms=20') : upload));
    const answers = await Promise.all(floodFirst);
    const refused = connections[answers.findLastIndex(({ status }) => status === 503)]!;

    expect(connections.indexOf(refused)).toBeGreaterThanOrEqual(40);
    expect((await refused.ask(post('/echo', 'next'))).body).toBe('next');
    await eventually(async () => (await metric('overloaded')) === 0);
  });

  it('does no work for a client that left while it waited', async () => {
    const { port, seen, metric } = await bootBusyApp({ adapter });
    const [leaving, ...staying] = await openConnections(port, 5);
    const answers = Promise.all(staying.map((connection) => connection.ask(get('/work?ms=50&id=stays'))));
    leaving!.socket.end(get('/work?id=left'));
    await answers;

    await eventually(async () => (await metric('requests_total', { priority: 'normal', outcome: 'abandoned' })) === 1);
    expect(seen).toEqual(Array(4).fill('stays'));
  });

  it('answers pipelined requests in their order', async () => {
    const { port, seen } = await bootBusyApp({ adapter });
    const ids = Array.from({ length: 300 }, (_, id) => String(id));
    const answers = await (await connectTo(port)).send(...ids.map((id) => get(`/work?ms=5&id=${id}`)));

    const servedIds = ids.filter((_, index) => answers[index]!.status === 200);
    expect(statusesOf(answers)).toEqual(SOME_OF_EACH);
    expect(having(200, answers).map(({ body }) => body)).toEqual(servedIds.map((id) => `done ${id}`));
    expect(seen).toEqual(servedIds);
  });

  it('sheds over TLS', async () => {
    const pem = selfSigned();
    const { port } = await bootBusyApp({ adapter, https: { key: pem, cert: pem } });
    const open = () => connectTls({ port, host: '127.0.0.1', servername: 'localhost', ca: pem });
    expect(statusesOf(await (await prepareFlood(port, '/work', open))())).toEqual(SOME_OF_EACH);
  });

  it('leaves alone an upload that has begun, and WebSockets', async () => {
    const { port, server, metric } = await bootBusyApp({ adapter });
    new WebSocketServer({ server }).on('connection', (socket) => socket.on('message', (data) => socket.send(data)));
    const [uploading] = await openConnections(port, 1);
    const upload = post('/echo', 'whole');
    uploading!.socket.write(upload.slice(0, -3));
    await eventually(async () => (await metric('requests_total', { outcome: 'started' })) === 1);

    const flood = (await prepareFlood(port))();
    const socket = new WebSocket(`ws://127.0.0.1:${port}`).on('open', () => socket.send('hello'));
    afterTest(() => socket.terminate());
    const [message] = await once(socket, 'message');

    expect(String(message)).toBe('hello');
    expect(statusesOf(await flood)).toEqual(SOME_OF_EACH);
    expect((await uploading!.ask(upload.slice(-3))).body).toBe('whole');
  });

  it('starts each request in its own async context', async () => {
    const storage = new AsyncLocalStorage<string>();
    const enter = ({ request }: any) => storage.enterWith(request.url);
    subscribe('http.server.request.start', enter);
    afterTest(() => (unsubscribe('http.server.request.start', enter), storage.disable()));
    const contexts: unknown[] = [];
    const { port, seen } = await bootBusyApp({ adapter, onWork: () => contexts.push(storage.getStore()) });
    await (
      await prepareFlood(port)
    )();

    expect(contexts).toEqual(seen.map((id) => `/work?ms=20&id=${id}`));
  });

  it('serves the requests that wait when a shutdown begins', async () => {
    const app = await bootBusyApp({ adapter, onWork: () => setImmediate(app.close) });
    const connections = await openConnections(app.port, 6);
    const answers = await Promise.all(connections.map((connection) => connection.ask(get('/work?ms=50'))));
    await app.close();
    expect(statusesOf(answers)).toEqual(new Set([200]));
  });

  it('closes the connections that it refuses during a shutdown', async () => {
    const app = await bootBusyApp({ adapter, onWork: () => setImmediate(app.close) });
    const answers = await (await prepareFlood(app.port))();
    await app.close();

    expect(statusesOf(answers)).toEqual(SOME_OF_EACH);
    for (const { head } of having(503, answers)) expect(head).toMatch(/retry-after: 1.*connection: close/s);
  });
});

it('sheds the streams of an HTTP/2 session, which stays open', async () => {
  const { port, seen, metric } = await bootBusyApp({ adapter: 'fastify', http2: true });
  const session = connectHttp2(`http://127.0.0.1:${port}`);
  afterTest(() => session.destroy());
  const open = (path: string, method = 'GET') => session.request({ ':path': path, ':method': method }).resume();
  async function ask(path: string, method?: string) {
    const [headers] = await once(open(path, method), 'response');
    return { status: headers[':status'], retryAfter: headers['retry-after'] };
  }

  const flood = Array.from({ length: 300 }, (_, n) => ask('/work?ms=5', n % 2 ? 'GET' : 'HEAD'));
  const leaving = open('/work?id=left').on('error', () => {});
  await eventually(async () => (await metric('waiting')) > 0);
  leaving.destroy();
  const answers = await Promise.all(flood);

  expect(statusesOf(answers)).toEqual(SOME_OF_EACH);
  expect(having(503, answers)[0].retryAfter).toBe('1');
  expect((await ask('/work')).status).toBe(200);
  expect(seen).not.toContain('left');
  expect(await metric('requests_total', { priority: 'normal', outcome: 'abandoned' })).toBe(1);
});

it('holds a bounded number of requests, however many one client sends at once', async () => {
  const waiting: Promise<number>[] = [];
  const app = await bootBusyApp({ adapter: 'fastify' });
  app.server.on('request', () => waiting.push(app.metric('waiting')));
  const connections = await openConnections(app.port, 8);
  const requests = Array(1000).fill(get('/work?ms=1'));
  const answers = await Promise.all(connections.map((connection) => connection.send(...requests)));

  expect(statusesOf(answers.flat())).toEqual(SOME_OF_EACH);
  const most = Math.max(...(await Promise.all(waiting)));
  expect(most).toBe(MAX_WAITING);
});

it('publishes its series from the start', async () => {
  const { url } = await bootApp({ config: { loadShedding: { enabled: true } } });
  const { value } = await scrapeMetrics(url);
  expect(value('resilience_load_shedding_requests_total', { priority: 'low', outcome: 'refused' })).toBe(0);
  expect(value('resilience_load_shedding_waiting')).toBe(0);
  expect(value('resilience_load_shedding_overloaded')).toBe(0);
});

it('lets an app without an HTTP server share the config', async () => {
  const { app } = await bootApp({ adapter: 'none', config: { loadShedding: { enabled: true } } });
  await expect(app.close()).resolves.toBeUndefined();
});
