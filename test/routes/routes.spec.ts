import { describe, expect, it, jest } from '@jest/globals';
import {
  Catch,
  Controller,
  Get,
  HttpException,
  NotFoundException,
  Param,
  Post,
  Res,
  Scope,
  Sse,
  UseGuards,
  Version,
  VersioningType,
} from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { RouterExecutionContext } from '@nestjs/core/router/router-execution-context.js';
import {
  CircuitOpenError,
  ConcurrencyLimitExceededError,
  currentAttempt,
  RateLimitExceededError,
  ResilienceRegistry,
  TimeLimitExceededError,
} from 'nestjs-resilience-starter';
import { concat, delay, NEVER, of, tap, throwError } from 'rxjs';
import { bootApp } from '../support/boot.js';
import { scrapeMetrics } from '../support/metrics.js';
import { eventually } from '../support/servers.mjs';

@Controller('reports')
class Reports {
  calls: string[] = [];
  work: (...args: any[]) => unknown = () => 'report';

  @Get('raw')
  async raw(@Res() response) {
    this.calls.push('raw');
    (response.raw ?? response).end('begun');
    throw new HttpException('too late', 503);
  }

  @Sse('live')
  live() {
    return concat(of({ data: 'first' }), NEVER);
  }

  @Get(':id')
  async read(@Param('id') id: string) {
    this.calls.push(id);
    return this.work();
  }

  @Post()
  async create() {
    return this.read('new');
  }
}

const instances = {
  retry: { instances: { reports: { maxRetries: 2, delay: 0 }, patient: { delay: '1m' } } },
  concurrencyLimit: { instances: { reports: { limit: 1, maxQueue: 1 }, plain: { limit: 1 } } },
};
const failWith = (error) => () => Promise.reject(error);

describe.each(['express', 'fastify'])('on %s', (adapter) => {
  async function boot(routes, given: any = {}) {
    const booted = await bootApp({
      adapter,
      controllers: [Reports],
      ...given,
      config: { ...instances, routes, ...given.config },
    });
    const limit = booted.app.get(ResilienceRegistry).policy('concurrencyLimit', 'reports');
    return { ...booted, limit, reports: booted.app.get(Reports) };
  }

  describe('a route with a retry', () => {
    it('runs again, found by its declared path under any prefix and version, for HEAD too', async () => {
      const setup = (app) =>
        app.setGlobalPrefix('api').enableVersioning({ type: VersioningType.URI, defaultVersion: '1' });
      const { url, reports } = await boot(
        [{ match: 'GET /reports/:id', retry: 'reports', concurrencyLimit: 'reports' }],
        { setup },
      );
      reports.work = () => (currentAttempt()!.attempt < 3 ? Promise.reject(new Error()) : 'third time');
      expect(await (await fetch(`${url}/api/v1/reports/7`)).text()).toBe('third time');
      expect((await fetch(`${url}/api/v1/reports/8`, { method: 'HEAD' })).status).toBe(200);
      expect(reports.calls).toEqual(['7', '7', '7', '8', '8', '8']);
      const { value } = await scrapeMetrics(url);
      expect(value('resilience_retry_attempts_total', { method: 'GET /reports/:id', outcome: 'retried' })).toBe(4);
      expect(value('resilience_call_duration_seconds_count')).toBe(2);
    });

    it('takes the Observable that a handler returns as part of its attempt', async () => {
      const { url, reports } = await boot([{ match: 'GET /reports/:id', retry: 'reports' }]);
      reports.work = () =>
        currentAttempt()!.attempt < 2 ? throwError(() => new Error()) : of('a', 'b').pipe(delay(1));
      expect(await (await fetch(`${url}/reports/7`)).text()).toBe('b');

      reports.work = () => of();
      expect((await fetch(`${url}/reports/8`)).status).toBe(500);
      expect(reports.calls).toEqual(['7', '7', '8']);
    });

    it('does not run again after a 404, once its response has begun, or for another route', async () => {
      const { url, reports } = await boot(
        ['GET /reports/:id', 'GET /reports/raw'].map((match) => ({ match, retry: 'reports' })),
      );
      reports.work = failWith(new NotFoundException());
      expect((await fetch(`${url}/reports/7`)).status).toBe(404);
      expect(await (await fetch(`${url}/reports/raw`)).text()).toBe('begun');
      reports.work = failWith(new Error());
      expect((await fetch(`${url}/reports`, { method: 'POST' })).status).toBe(500);
      expect(reports.calls).toEqual(['7', 'raw', 'new']);
    });

    it("runs the app's global interceptors again, and serves a request-scoped controller", async () => {
      @Controller({ path: 'scoped', scope: Scope.REQUEST })
      class Scoped {
        @Get()
        read() {
          if (currentAttempt()!.attempt < 3) throw new Error();
          return 'third time';
        }
      }
      const intercept = jest.fn((_context, next: any) => next.handle());
      const { url } = await boot([{ match: 'GET /scoped', retry: 'reports' }], {
        controllers: [Reports, Scoped],
        setup: (app) => app.useGlobalInterceptors({ intercept }),
      });
      expect(await (await fetch(`${url}/scoped`)).text()).toBe('third time');
      expect(intercept).toHaveBeenCalledTimes(3);
    });

    it('answers with its last error when the app closes during its sleep', async () => {
      const { app, url, reports } = await boot([{ match: 'GET /reports/:id', retry: 'patient' }]);
      reports.work = failWith(new HttpException('upstream', 502));
      const response = fetch(`${url}/reports/7`);
      await eventually(() => expect(reports.calls).toHaveLength(1));
      await app.close();
      expect((await response).status).toBe(502);
    });
  });

  describe('a route with a limit', () => {
    it('queues and refuses; a client that goes leaves the queue, but not a running handler', async () => {
      const { url, reports, limit, logs } = await boot([{ match: 'GET /reports/:id', concurrencyLimit: 'reports' }]);
      let finish;
      let signal;
      reports.work = () => new Promise((resolve) => ([finish, signal] = [resolve, currentAttempt()!.signal]));
      const clients = new AbortController();
      const request = (id) => fetch(`${url}/reports/${id}`, { signal: clients.signal }).catch(() => 'gone');
      const running = request('running');
      await eventually(() => expect(limit.active).toBe(1));
      const queued = request('queued');
      await eventually(() => expect(limit.queued).toBe(1));
      const refused = await fetch(`${url}/reports/refused`);
      expect([refused.status, refused.headers.get('retry-after')]).toEqual([503, '1']);

      clients.abort();
      await Promise.all([running, queued]);
      await eventually(() => expect(limit.queued).toBe(0));
      expect([limit.active, limit.abandoned, signal.aborted]).toEqual([1, 0, false]);
      finish();
      await eventually(() => expect(limit.active).toBe(0));
      expect(reports.calls).toEqual(['running']);
      expect(logs.filter((line) => line.startsWith('error'))).toEqual([]);
    });

    it('streams events, and frees the slot when their client goes', async () => {
      const { url, limit } = await boot([
        { match: 'GET /reports/live', concurrencyLimit: 'reports', retry: 'reports' },
      ]);
      const reader = (await fetch(`${url}/reports/live`)).body!.getReader();
      await eventually(async () => expect(Buffer.from((await reader.read()).value).toString()).toContain('first'));
      expect(limit.active).toBe(1);
      await reader.cancel();
      await eventually(() => expect(limit.active).toBe(0));
    });
  });

  describe("the library's uncaught errors", () => {
    it.each([
      [new CircuitOpenError('cards', 4200), 503, '5'],
      [new RateLimitExceededError('cards', 0), 503, '1'],
      [new ConcurrencyLimitExceededError('cards'), 503, '1'],
      [new TimeLimitExceededError('cards', 5), 504, null],
      // As another copy of this package makes it, and as another library might.
      [Object.assign(new Error('cards'), new CircuitOpenError('cards', 4200)), 503, '5'],
      [Object.assign(new Error('cards'), { name: 'CircuitOpenError' }), 500, null],
      [new Error('cards'), 500, null],
    ])('answer %s with %i', async (error, status, retryAfter) => {
      const { url, reports } = await boot([]);
      reports.work = failWith(error);
      const response = await fetch(`${url}/reports/7`);
      expect([response.status, response.headers.get('retry-after')]).toEqual([status, retryAfter]);
      expect(await response.text()).not.toContain('cards');
    });

    it("are mapped after the app's interceptors, when a guard throws them, and in an event stream", async () => {
      const refusal = new CircuitOpenError('cards', 1000);
      @Controller()
      class Others {
        @Get('guarded')
        @UseGuards({ canActivate: failWith(refusal) })
        guarded() {}

        @Sse('events')
        events() {
          return concat(
            of({ data: 'first' }).pipe(delay(5)),
            throwError(() => refusal),
          );
        }
      }
      const seen: unknown[] = [];
      const intercept = (_context, next) => next.handle().pipe(tap({ error: (error) => seen.push(error) }));
      const { url, reports } = await boot([], {
        controllers: [Reports, Others],
        setup: (app) => app.useGlobalInterceptors({ intercept }),
      });
      reports.work = failWith(refusal);

      expect((await fetch(`${url}/reports/7`)).status).toBe(503);
      expect(seen).toEqual([refusal]);
      expect((await fetch(`${url}/guarded`)).status).toBe(503);
      expect(await (await fetch(`${url}/events`)).text()).toMatch(/first[^]*data: Service Unavailable\n/);
    });

    it("reach the app's own filter, as the cause or, with map-errors off, as they are", async () => {
      @Catch()
      class Own {
        catch(error, host) {
          host.switchToHttp().getResponse().status(418).send(`${error.name} ${error.cause?.name}`);
        }
      }
      const answer = async (mapErrors) => {
        const { url, reports } = await boot([], {
          config: { mapErrors },
          providers: [{ provide: APP_FILTER, useClass: Own }],
        });
        reports.work = failWith(new CircuitOpenError('cards', 1));
        return (await fetch(`${url}/reports/7`)).text();
      };
      expect(await answer(true)).toBe('HttpException CircuitOpenError');
      expect(await answer(false)).toBe('CircuitOpenError undefined');
    });

    it("from a guard reach the app's filter that fits them", async () => {
      @Controller()
      class Guarded {
        @Get()
        @UseGuards({ canActivate: failWith(new CircuitOpenError('cards', 2000)) })
        read() {}
      }
      function filterFor(...types) {
        @Catch(...types)
        class Own {
          catch(error, host) {
            host.switchToHttp().getResponse().status(error.getStatus()).send(`${types.length} ${error.cause.name}`);
          }
        }
        return new Own();
      }
      const setup = (app) => app.useGlobalFilters(filterFor(), filterFor(NotFoundException));
      const { url } = await boot([], { controllers: [Reports, Guarded], setup });

      const response = await fetch(url);

      expect([response.status, response.headers.get('retry-after')]).toEqual([503, '2']);
      expect(await response.text()).toBe('0 CircuitOpenError');
    });
  });
});

describe('resilience.routes', () => {
  const boot = (routes) => bootApp({ controllers: [Reports], config: { ...instances, routes } });

  it.each([
    [[{ match: 'GET /report/:id', retry: 'reports' }], /"GET \/report\/:id" fits no route.*GET \/reports\/:id/],
    [
      [{ match: 'GET /reports/:id', concurrencyLimit: 'reprots' }],
      /"reprots", which is not in resilience\.concurrency-limit/,
    ],
    [[{ match: 'POST /reports', retry: 'reports' }], /GET and HEAD/],
    [
      [
        { match: 'GET /reports/:id', retry: 'reports' },
        { match: 'GET /reports/:id/', retry: 'patient' },
      ],
      /both fit Reports\.read/,
    ],
  ])('stops the start on a mistake (%#)', async (routes, message) => {
    await expect(boot(routes)).rejects.toThrow(message);
  });

  it('protects a handler that a tracer has wrapped, as OpenTelemetry does', async () => {
    const { create } = RouterExecutionContext.prototype as any;
    const tracer = jest.spyOn(RouterExecutionContext.prototype, 'create');
    tracer.mockImplementation(function (this: unknown, instance, handler, ...rest) {
      const traced = (...args) => handler.apply(instance, args);
      for (const key of Reflect.getMetadataKeys(handler)) {
        Reflect.defineMetadata(key, Reflect.getMetadata(key, handler), traced);
      }
      return create.call(this, instance, traced, ...rest);
    });
    const { app, url } = await boot([{ match: 'GET /reports/:id', retry: 'reports' }]).finally(() =>
      tracer.mockRestore(),
    );
    app.get(Reports).work = failWith(new Error());
    await fetch(`${url}/reports/7`);
    expect(app.get(Reports).calls).toEqual(['7', '7', '7']);
  });

  it('leaves the other routes of a controller alone', async () => {
    const { app, url } = await boot([{ match: 'POST /reports', concurrencyLimit: 'reports' }]);
    app.get(Reports).work = () => (currentAttempt() ? 'guarded' : 'unguarded');
    expect(await (await fetch(`${url}/reports/7`)).text()).toBe('unguarded');
    expect(await (await fetch(`${url}/reports`, { method: 'POST' })).text()).toBe('guarded');
  });

  it('protects every version of a path', async () => {
    @Controller()
    class Rates {
      @Get('rates')
      @Version('1')
      old() {
        return currentAttempt()?.attempt;
      }

      @Get('rates')
      @Version('2')
      current() {
        return currentAttempt()?.attempt;
      }
    }
    const config = { ...instances, routes: [{ match: 'GET /rates', retry: 'reports' }] };
    const { url } = await bootApp({ controllers: [Rates], config, setup: (app) => app.enableVersioning() });
    for (const version of ['v1', 'v2']) expect(await (await fetch(`${url}/${version}/rates`)).text()).toBe('1');
  });

  it('gives a limit a queue of 1,000 and a wait of 30 s', async () => {
    const { app } = await boot([{ match: 'POST /reports', concurrencyLimit: 'plain' }]);
    expect(app.get(ResilienceRegistry).policy('concurrencyLimit', 'plain').settings).toMatchObject({
      maxQueue: 1000,
      maxWait: 30_000,
    });
  });
});
