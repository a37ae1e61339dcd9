import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:http2';
import { createConnection } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Body, Controller, Get, Inject, Module, Post, Res, Sse, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { ResilienceEvents, ResilienceModule } from 'nestjs-resilience-starter';
import { concat, filter, NEVER, of, takeUntil } from 'rxjs';
import { bootApp, captureLogs } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { eventually } from '../support/servers.mjs';
import { heldDelay } from '../support/shutdown-delay.js';

/** Closed in `onModuleDestroy`, as in most Nest apps. */
class Pool {
  readonly history: string[] = [];
  release!: () => void;
  private readonly released = new Promise<void>((resolve) => (this.release = resolve));

  query() {
    if (this.history.includes('closed')) throw new Error('The pool is closed');
    return 'rows';
  }

  async slowQuery() {
    this.history.push('began');
    await this.released;
    this.history.push('ended');
    return this.query();
  }

  onModuleDestroy() {
    this.history.push('closed');
  }
}

class SlowGuard {
  constructor(@Inject(Pool) private readonly pool: Pool) {}

  async canActivate() {
    await this.pool.slowQuery().catch(() => {});
    return true;
  }
}

@Controller()
class Reports {
  constructor(
    @Inject(Pool) private readonly pool: Pool,
    @Inject(ResilienceEvents) private readonly events: ResilienceEvents,
  ) {}

  @Get('quick')
  quick() {
    return this.pool.query();
  }

  @Get('slow')
  slow() {
    return this.pool.slowQuery();
  }

  /** Its response outlasts its handler. */
  @Get('download')
  download(@Res() response) {
    void this.pool.slowQuery().then((rows) => response.send(rows));
  }

  @Post('guarded')
  @UseGuards(SlowGuard)
  guarded() {
    this.pool.history.push('handled');
  }

  @Post('upload')
  upload(@Body() _body) {
    return this.pool.query();
  }

  @Sse('live')
  live() {
    const shutdown$ = this.events.events$.pipe(filter(({ type }) => type === 'shutdown'));
    return concat(of({ data: 'first' }), NEVER).pipe(takeUntil(shutdown$));
  }
}

const IN_ORDER = ['began', 'ended', 'closed'];
const parts = { controllers: [Reports], providers: [Pool] };
const untilBegun = (pool) => eventually(() => pool.history.includes('began'));
/** Long enough for a shutdown that waits for nothing to reach the app's hooks. */
const aMoment = () => sleep(150);

describe.each(['express', 'fastify'])("a shutdown on %s runs the app's onModuleDestroy", (adapter) => {
  async function boot(shutdown = {}) {
    const booted = await bootApp({ adapter, config: { shutdown }, ...parts });
    const pool = booted.app.get(Pool);
    afterTest(() => pool.release());
    return { ...booted, pool, get: (path, init?) => fetch(`${booted.url}/${path}`, init) };
  }

  it('after its delay', async () => {
    const { delay, end } = heldDelay();
    const { app, get, pool } = await boot({ delay });
    const closing = app.close();
    await eventually(async () => (await get('health/ready')).status === 503);
    expect(await (await get('quick')).text()).toBe('rows');
    end();
    await closing;
    expect(pool.history).toEqual(['closed']);
  });

  it.each(['slow', 'download'])('after /%s has answered, and meanwhile refuses all but probes', async (path) => {
    const { app, get, pool } = await boot();
    const running = get(path);
    await untilBegun(pool);

    const closing = app.close();
    await aMoment();
    const answers = await Promise.all(['quick', 'health/live', 'metrics?x=1'].map((other) => get(other)));
    pool.release();
    await closing;

    expect(answers.map(({ status }) => status)).toEqual([503, 200, 200]);
    expect(answers[0].headers.get('connection')).toBe('close');
    expect([await (await running).text(), pool.history]).toEqual(['rows', IN_ORDER]);
  });

  it('after a handler whose client has gone', async () => {
    const { app, get, pool } = await boot();
    const client = new AbortController();
    const running = get('slow', { signal: client.signal }).catch(() => {});
    await untilBegun(pool);
    client.abort();
    await running;

    const closing = app.close();
    await aMoment();
    pool.release();
    await closing;

    expect(pool.history).toEqual(IN_ORDER);
  });

  it('and begins no handler after that, for a request whose client left while a guard ran', async () => {
    const { app, get, pool } = await boot();
    const client = new AbortController();
    const running = get('guarded', { method: 'POST', signal: client.signal }).catch(() => {});
    await untilBegun(pool);
    client.abort();
    await running;

    await app.close();
    pool.release();
    await aMoment();

    expect(pool.history).toEqual(['began', 'closed', 'ended']);
  });

  it('without waiting for the pipelined requests of a client that has gone', async () => {
    const { app, url, pool, logs } = await boot();
    const socket = createConnection(Number(new URL(url).port), '127.0.0.1');
    socket.write('GET /slow HTTP/1.1\r\nHost: a\r\n\r\n'.repeat(2));
    await eventually(() => pool.history.length === 2);
    socket.destroy();
    await aMoment();
    pool.release();

    await app.close();

    expect(logs.filter((line) => line.includes('grace is over'))).toEqual([]);
  });

  it('no sooner when the app is closed twice at once', async () => {
    const { app, get, pool } = await boot();
    const running = get('slow');
    await untilBegun(pool);

    // What a second `close()` does before Nest 12.
    const closings = [app.close(), aMoment().then(() => app.callDestroyHook())];
    await sleep(300);
    pool.release();
    await Promise.all(closings);

    expect(await (await running).text()).toBe('rows');
  });

  it('after a request whose body was still on its way', async () => {
    const { app, url } = await boot();
    const upload = request(`${url}/upload`, { method: 'POST', headers: { 'content-type': 'application/json' } });
    upload.write('{');
    await once(app.getHttpServer(), 'request');

    const closing = app.close();
    await aMoment();
    const [response] = await once(upload.end('}'), 'response');
    await closing;

    expect(response.statusCode).toBe(201);
  });

  it('as soon as an endless stream has ended on the shutdown event', async () => {
    const { app, get, logs } = await boot();
    const stream = await get('live');
    await app.close();
    expect(await stream.text()).toContain('first');
    expect(logs.filter((line) => line.includes('grace is over'))).toEqual([]);
  });

  it('when the grace is over, and says what it left', async () => {
    const { app, get, pool, logs } = await boot({ grace: 100 });
    const running = get('slow').catch((error) => error.message);
    await untilBegun(pool);
    await app.close();
    expect([await running, pool.history]).toEqual(['fetch failed', ['began', 'closed']]);
    expect(logs).toContain('warn: shutdown.grace is over: closing 1 unfinished request(s)');
  });
});

describe('a shutdown on Fastify with HTTP/2', () => {
  async function boot(grace) {
    @Module({ imports: [ResilienceModule.forRoot({ config: { shutdown: { grace } } })], ...parts })
    class AppModule {}
    const { logger } = captureLogs();
    const app = await NestFactory.create(AppModule, new FastifyAdapter({ http2: true } as any), { logger });
    await app.listen(0, '127.0.0.1');
    const session = connect(await app.getUrl());
    afterTest(() => session.destroy());
    const get = (path) => session.request({ ':path': path }).on('error', () => {});
    const close = () => Promise.race([app.close().then(() => 'closed'), sleep(10_000, 'open', { ref: false })]);
    return { pool: app.get(Pool), get, close };
  }

  it('ends with the grace, though a stream hangs', async () => {
    const { pool, get, close } = await boot(100);
    get('/slow');
    await untilBegun(pool);
    expect(await close()).toBe('closed');
  });

  it('lets a running stream answer, and does not wait for the idle session', async () => {
    const { pool, get, close } = await boot('1m');
    const body = get('/slow').toArray();
    await untilBegun(pool);

    const closing = close();
    await aMoment();
    pool.release();

    expect([await closing, String(await body), pool.history]).toEqual(['closed', 'rows', IN_ORDER]);
  });
});
