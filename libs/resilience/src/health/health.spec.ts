import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable } from '@nestjs/common';
import { HealthCheckService, HealthIndicatorService, TerminusModule } from '@nestjs/terminus';
import {
  CircuitBreaker,
  CircuitBreakerRegistry,
  ReadinessChecks,
  ResilienceHealthIndicator,
} from 'nestjs-resilience-starter';
import { bootApp } from '../../../../test/support/boot.js';
import { probe, warming } from '../../../../test/support/health.js';
import { eventually } from '../../../../test/support/servers.mjs';
import { heldDelay } from '../../../../test/support/shutdown-delay.js';

describe.each(['express', 'fastify'])('the health routes on %s', (adapter) => {
  it("answer in Terminus's form, outside the app's prefix and guards", async () => {
    const setup = (app) => app.setGlobalPrefix('api').useGlobalGuards({ canActivate: () => false });
    const { url } = await bootApp({ adapter, setup });

    expect(await probe(url, '/health/live')).toEqual({ code: 200, status: 'ok', info: {}, error: {}, details: {} });
    expect(await probe(url)).toMatchObject({ code: 200, status: 'ok', info: { warmup: { status: 'up' } } });
  });

  it('fail readiness, but not liveness, while the app still serves during its shutdown', async () => {
    const { delay, end } = heldDelay();
    const { app, url } = await bootApp({ adapter, config: { shutdown: { delay } } });
    expect((await probe(url)).code).toBe(200);

    const closed = app.close();

    await eventually(async () => (await probe(url)).error.shutdown?.status === 'down');
    expect([(await probe(url)).code, (await probe(url, '/health/live')).code]).toEqual([503, 200]);
    end();
    await closed;
  });
});

describe('readiness', () => {
  it('shows an open breaker and still passes', async () => {
    @Injectable()
    class Sms {
      @CircuitBreaker('sms')
      async send() {}
    }
    const { app, url } = await bootApp({ providers: [Sms] });

    app.get(CircuitBreakerRegistry).get('sms').forceOpen();

    expect(await probe(url)).toMatchObject({ code: 200, info: { circuitBreakers: { states: { sms: 'open' } } } });
  });

  it("follows the app's own checks, and logs each change once however many probes come", async () => {
    const { app, url, logs } = await bootApp();
    let status = 'down';
    app.get(ReadinessChecks).add(async () => ({ cache: { status } }));
    logs.length = 0;

    const failing = await Promise.all(Array.from({ length: 10 }, () => probe(url)));
    status = 'up';
    const passing = await Promise.all(Array.from({ length: 10 }, () => probe(url)));

    expect(new Set(failing.map(({ code }) => code))).toEqual(new Set([503]));
    expect(new Set(passing.map(({ code }) => code))).toEqual(new Set([200]));
    expect(logs.filter((line) => !line.includes('dependencies initialized'))).toEqual([
      'log: Not ready: cache',
      'log: Ready',
    ]);
  });

  it('counts a check that throws as down, and shows no credential', async () => {
    const { app, url } = await bootApp();
    app.get(ReadinessChecks).add(async function cache() {
      throw new Error('Cannot reach redis://app:hunter2@cache:6379');
    });

    expect(await probe(url)).toMatchObject({ code: 503, error: { cache: { reason: 'Cannot reach redis://***' } } });
  });

  it.each([false, true, undefined, { status: 'down' }])(
    'fails on a check that returns %p, and says why',
    async (result) => {
      const { app, url } = await bootApp();
      app.get(ReadinessChecks).add(() => result);

      expect(await probe(url)).toMatchObject({
        code: 503,
        error: { check1: { reason: expect.stringContaining('must return { name: { status } }') } },
      });
    },
  );
});

describe('health.path', () => {
  it.each([
    ['/actuator/health', '/actuator/health/ready'],
    ['/', '/ready'],
  ])('%s moves the routes', async (path, ready) => {
    const { url } = await bootApp({ config: { health: { path } } });

    expect([(await probe(url, ready)).code, (await probe(url)).code]).toEqual([200, 404]);
  });

  it.each([{ path: false }, { enabled: false }])('%p mounts nothing', async (health) => {
    const { url } = await bootApp({ config: { health } });

    expect([(await probe(url)).code, (await probe(url, '/health/live')).code]).toEqual([404, 404]);
  });
});

describe('an app with its own Terminus controller', () => {
  @Controller('health')
  class OwnHealth {
    constructor(
      private readonly health: HealthCheckService,
      private readonly resilience: ResilienceHealthIndicator,
    ) {}

    @Get('ready')
    ready() {
      return this.health.check([
        () => this.resilience.checkWarmup('db'),
        () => this.resilience.checkShutdown(),
        () => this.resilience.checkCircuitBreakers(),
      ]);
    }
  }
  const own = { imports: [TerminusModule], controllers: [OwnHealth] };

  it('is told which setting ends the clash', async () => {
    await expect(bootApp(own)).rejects.toThrow('resilience.health.path');
  });

  it('uses the indicators in its own checks', async () => {
    let finish;
    const providers = [warming('main', () => new Promise((resolve) => (finish = resolve)))];
    const { url } = await bootApp({
      ...own,
      providers,
      config: { health: { path: false }, warmup: { enabled: true } },
    });
    expect(await probe(url)).toMatchObject({ code: 503, error: { db: { pools: { main: { warm: false } } } } });

    finish();

    await eventually(async () => (await probe(url)).code === 200);
  });

  it("keeps its route beside ours, and can add Terminus's own indicators to ours", async () => {
    const { app, url } = await bootApp({ ...own, config: { health: { path: '/probes' } } });
    app.get(ReadinessChecks).add(() => app.get(HealthIndicatorService).check('disk').down('full'));

    expect(await probe(url, '/probes/ready')).toMatchObject({ code: 503, error: { disk: { message: 'full' } } });
    expect((await probe(url)).code).toBe(200);
  });
});

describe('a readiness check', () => {
  it('that hangs counts as down after health.timeout, is told to stop, and holds back no other', async () => {
    const { app, url } = await bootApp({ config: { health: { timeout: '50ms' } } });
    const signals: AbortSignal[] = [];
    let hangs = true;
    app.get(ReadinessChecks).add(() => ({ cache: { status: 'up' } }));
    app.get(ReadinessChecks).add(function ledger(signal) {
      signals.push(signal);
      return hangs ? new Promise(() => {}) : { ledger: { status: 'up' } };
    });

    expect(await probe(url)).toMatchObject({
      code: 503,
      info: { cache: { status: 'up' } },
      error: { ledger: { status: 'down', reason: 'No answer within 50ms' } },
    });
    expect(signals[0].aborted).toBe(true);

    hangs = false;
    expect((await probe(url)).code).toBe(200);
  });

  it('has a second by default', async () => {
    const { app, url } = await bootApp();
    app.get(ReadinessChecks).add(() => new Promise(() => {}));

    const response = await fetch(`${url}/health/ready`, { signal: AbortSignal.timeout(10_000) });

    expect(await response.json()).toMatchObject({ error: { check1: { reason: 'No answer within 1s' } } });
  });

  it('whose details are no JSON counts as down, and the probe still answers', async () => {
    const { app, url } = await bootApp();
    app.get(ReadinessChecks).add(() => ({ ledger: { status: 'up', rows: 1n } }));

    expect(await probe(url)).toMatchObject({ code: 503, error: { check1: { status: 'down' } } });
  });

  it('that throws as Terminus 10 does is shown under its own key, without what may hold a secret', async () => {
    const { app, url } = await bootApp();
    const causes = { cache: { status: 'down', message: 'Cannot reach redis://app:hunter2@cache' } };
    app.get(ReadinessChecks).add(() => Promise.reject(Object.assign(new Error('Cache check failed'), { causes })));

    expect((await probe(url)).error).toEqual({ cache: { status: 'down', reason: 'Cache check failed' } });
  });

  it.each([
    [[{ a: { status: 'up', free: 3 } }]],
    [[{ a: { status: 'up' }, b: { status: 'degraded' } }]],
    [[{ a: { status: 'degraded' } }, { b: { status: 'down' }, c: { status: 'unknown' } }]],
    [[{ a: { status: 'down' } }, { a: { status: 'up' } }]],
  ])('%j gets the answer that Terminus would give', async (results) => {
    const { app, url } = await bootApp({ imports: [TerminusModule] });
    const own = app.get(ResilienceHealthIndicator);
    const checks = results.map((result) => () => result);
    for (const check of checks) app.get(ReadinessChecks).add(check);
    const builtIn = [() => own.checkWarmup(), () => own.checkShutdown(), () => own.checkCircuitBreakers()];

    const expected = await app
      .get(HealthCheckService)
      .check([...builtIn, ...checks])
      .then(
        (body) => ({ code: 200, ...body }),
        (error) => ({ code: 503, ...error.getResponse() }),
      );

    expect(await probe(url)).toEqual(expected);
  });
});
