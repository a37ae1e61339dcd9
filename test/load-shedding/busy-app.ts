import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { All, Body, Controller, Module, Post, Query } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { ResilienceModule } from 'nestjs-resilience-starter';
import { Registry } from 'prom-client';
import { captureLogs } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { eventually } from '../support/servers.mjs';

/** Holds the event loop for at least this long, so a busy machine can only make an overload deeper. */
const block = (ms: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

/** An app with load shedding whose routes block for `?ms=`. `seen` holds the `?id=` of each request that it got. */
export async function bootBusyApp({ adapter, loadShedding, config, https, http2, onWork, setup }: any) {
  const seen: string[] = [];

  @Controller()
  class Routes {
    @All(['work', 'reports', 'admin'])
    work(@Query('ms') ms = 0, @Query('id') id) {
      seen.push(id);
      onWork?.(id);
      block(Number(ms));
      return `done ${id}`;
    }

    @All('later')
    async later(@Query('ms') ms) {
      await new Promise((resolve) => setTimeout(resolve, 1));
      block(Number(ms));
      return 'done';
    }

    @Post('echo')
    echo(@Body() body) {
      return body.text;
    }
  }

  const registry = new Registry();
  const settings = { loadShedding: { enabled: true, ...loadShedding }, ...config };
  @Module({ imports: [ResilienceModule.forRoot({ registry, config: settings })], controllers: [Routes] })
  class AppModule {}

  const { logs, logger } = captureLogs();
  const app: any = await (adapter === 'express'
    ? NestFactory.create(AppModule, { logger, httpsOptions: https })
    : NestFactory.create(AppModule, new FastifyAdapter({ https, http2 }), { logger }));
  let closing;
  const close = () => (closing ??= app.close());
  afterTest(close);
  // A slow machine can take longer to open a test's connections than Node keeps an idle one.
  app.getHttpServer().keepAliveTimeout = 0;
  setup?.(app);
  await app.listen(0, '127.0.0.1');

  /** Reads the series' source, since a scrape would wait for a later turn. */
  async function metric(name: string, labels = {}) {
    const { sources }: any = registry.getSingleMetric(`resilience_load_shedding_${name}`);
    const [read] = sources.values();
    const values = await read();
    return values.find((one) => Object.entries(labels).every(([key, value]) => one.labels[key] === value))!.value;
  }
  const server = app.getHttpServer();
  return { server, port: server.address().port as number, seen, logs, metric, close };
}

export interface Answer {
  status: number;
  head: string;
  body: string;
}

/** A connection that writes what it is told, and reads answers that have a `Content-Length`. */
export class Connection {
  received = '';

  constructor(readonly socket: Socket) {
    socket.on('data', (chunk) => (this.received += chunk));
    afterTest(() => socket.destroy());
  }

  send(...requests: string[]): Promise<Answer[]> {
    this.received = '';
    this.socket.write(requests.join(''));
    return eventually(() => answersIn(this.received).length === requests.length && answersIn(this.received), 50_000);
  }

  async ask(request: string): Promise<Answer> {
    return (await this.send(request))[0]!;
  }
}

function answersIn(text: string): Answer[] {
  const answers = text.split(/(?=HTTP\/1\.1 )/).map((answer) => answer.split('\r\n\r\n') as [string, string]);
  return answers
    .filter(([head, body]) => body?.length >= Number(/content-length: (\d+)/i.exec(head)?.[1]))
    .map(([head, body]) => ({ status: Number(head.slice(9, 12)), head: head.toLowerCase(), body }));
}

export const get = (path: string) => `GET ${path} HTTP/1.1\r\nHost: app\r\n\r\n`;

export function post(path: string, text: string) {
  const body = JSON.stringify({ text });
  const headers = `Host: app\r\nContent-Type: application/json\r\nContent-Length: ${body.length}`;
  return `POST ${path} HTTP/1.1\r\n${headers}\r\n\r\n${body}`;
}

/** The server has accepted them all, so it reads in one turn what they send in one tick. */
export async function openConnections(port: number, count: number, open = () => connect(port, '127.0.0.1')) {
  const connections = Array.from({ length: count }, () => new Connection(open().setNoDelay()));
  await Promise.all(connections.map((connection) => connection.ask(get('/health/live'))));
  return connections;
}

/** Opens connections for over a second of work. Calling the result sends it all at once. */
export async function prepareFlood(port: number, path = '/work', open?: () => Socket) {
  const connections = await openConnections(port, 60, open);
  return () => Promise.all(connections.map((connection, id) => connection.ask(get(`${path}?ms=20&id=${id}`))));
}

export async function connectTo(port: number) {
  const socket = connect(port, '127.0.0.1');
  await once(socket, 'connect');
  return new Connection(socket);
}

/** A key and its certificate, in one text. */
export function selfSigned(): string {
  const command = 'req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost -keyout -';
  return execFileSync('openssl', command.split(' '), { encoding: 'utf8', stdio: ['ignore', 'pipe', 'ignore'] });
}
