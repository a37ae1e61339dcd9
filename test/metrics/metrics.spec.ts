import { execFileSync } from 'node:child_process';
import { afterEach, describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable, Module, VersioningType } from '@nestjs/common';
import { APP_GUARD, RouterModule } from '@nestjs/core';
import {
  CircuitBreaker,
  CircuitBreakerRegistry,
  ConcurrencyLimit,
  PermanentError,
  RateLimit,
  Retryable,
  TimeLimit,
} from 'nestjs-resilience-starter';
import { ManualClock } from 'nestjs-resilience-starter/testing';
import { Counter, register, Registry } from 'prom-client';
import { bootApp } from '../support/boot.js';
import { scrapeMetrics } from '../support/metrics.js';
import { describeWith } from '../support/needs.js';

@Injectable()
class Cards {
  @Retryable({ maxRetries: 1, delay: 10 })
  @RateLimit({ name: 'cards', limit: 100 })
  @ConcurrencyLimit({ name: 'cards', limit: 1, maxQueue: 1 })
  @CircuitBreaker('cards')
  @TimeLimit({ name: 'cards', duration: 300 })
  async charge(work: () => unknown) {
    return work();
  }
}

const config = { serviceName: 'ledger' };
const fail = (error) => () => Promise.reject(error);

afterEach(() => register.clear());

describe.each(['express', 'fastify'])('/metrics on %s', (adapter) => {
  it('has every series from the start, at zero, with the service', async () => {
    const { url } = await bootApp({ adapter, config, providers: [Cards] });
    const { text, value } = await scrapeMetrics(url);
    for (const outcome of ['success', 'retried', 'exhausted', 'not_retried']) {
      expect(value('resilience_retry_attempts_total', { method: 'Cards.charge', outcome })).toBe(0);
    }
    expect(value('resilience_circuit_breaker_state', { name: 'cards' })).toBe(0);
    expect(value('resilience_call_duration_seconds_count', { name: 'Cards.charge' })).toBe(0);
    const series = text.split('\n').filter((line) => line.startsWith('resilience_'));
    expect(series.filter((line) => !line.includes('service="ledger"'))).toEqual([]);
    expect((await fetch(`${url}/metrics`)).headers.get('content-type')).toContain('text/plain');
  });

  it("is outside the app's prefix, versions, guards and catch-all routes", async () => {
    @Controller()
    class Pages {
      @Get(':page')
      page() {}
    }
    const deny = { provide: APP_GUARD, useValue: { canActivate: () => false } };
    const plain = await bootApp({ adapter, controllers: [Pages], providers: [deny] });
    const prefixed = await bootApp({
      adapter,
      controllers: [Pages],
      setup: (app) => app.setGlobalPrefix('api').enableVersioning({ type: VersioningType.URI, defaultVersion: '1' }),
    });
    expect((await fetch(`${plain.url}/other`)).status).toBe(403);
    expect((await scrapeMetrics(plain.url)).text).toContain('# TYPE resilience_');
    expect((await scrapeMetrics(prefixed.url)).text).toContain('# TYPE resilience_');
  });

  it("fails the start on a clash with the app's own route, unless a prefix or a module's path moves that", async () => {
    @Controller('metrics')
    class Own {
      @Get()
      read() {
        return 'own';
      }
    }
    @Module({ controllers: [Own] })
    class Admin {}
    await expect(bootApp({ adapter, controllers: [Own] })).rejects.toThrow(/Own\.read.*resilience\.metrics\.path/);
    const prefixed = await bootApp({ adapter, controllers: [Own], setup: (app) => app.setGlobalPrefix('api') });
    expect(await (await fetch(`${prefixed.url}/api/metrics`)).text()).toBe('own');
    const routed = await bootApp({
      adapter,
      imports: [Admin, RouterModule.register([{ path: 'admin', module: Admin }])],
    });
    expect(await (await fetch(`${routed.url}/admin/metrics`)).text()).toBe('own');
  });
});

describe('metrics', () => {
  it('add up to what happened', async () => {
    const clock = new ManualClock();
    const { app, url } = await bootApp({ config, options: { clock }, providers: [Cards] });
    const cards = app.get(Cards);
    const calls = [() => 'ok', fail(new PermanentError()), fail(new Error())];
    for (const work of calls) await Promise.allSettled([cards.charge(work), clock.advance(10)]);

    let endWork;
    const hung = new Promise((resolve) => (endWork = resolve));
    const crowd = Promise.allSettled([1, 2, 3].map(() => cards.charge(() => hung)));
    await clock.advance(300);
    const { value } = await scrapeMetrics(url);
    const attempts = (outcome) => value('resilience_retry_attempts_total', { outcome });
    expect(['success', 'retried', 'exhausted', 'not_retried'].map(attempts)).toEqual([1, 2, 1, 2]);
    const judged = (outcome) => value('resilience_circuit_breaker_calls_total', { outcome });
    expect(['success', 'failure', 'ignored', 'refused'].map(judged)).toEqual([2, 3, 0, 0]);
    expect(value('resilience_circuit_breaker_failure_ratio')).toBe(0.6);
    const limit = (series) => value(`resilience_concurrency_limit_${series}`);
    expect(['slots', 'active', 'queued', 'abandoned', 'refused_total'].map(limit)).toEqual([1, 1, 1, 1, 1]);
    expect(value('resilience_time_limit_exceeded_total')).toBe(1);
    expect(value('resilience_rate_limit_permitted_total')).toBe(7);
    expect(value('resilience_call_duration_seconds_bucket', { le: '0.005' })).toBe(3);
    expect(value('resilience_call_duration_seconds_bucket', { le: '+Inf' })).toBe(4);
    expect(value('resilience_call_duration_seconds_sum')).toBe(0.01);

    endWork();
    await Promise.all([crowd, clock.advance(10)]);
    app.get(CircuitBreakerRegistry).get('cards').forceOpen();
    expect((await scrapeMetrics(url)).value('resilience_circuit_breaker_state')).toBe(1);
  });

  it("include the app's own from the default registry, each family once", async () => {
    new Counter({ name: 'orders_total', help: 'Orders.' }).inc(3);
    const own = await bootApp({ providers: [Cards] });
    const shared = await bootApp({ providers: [Cards], options: { registry: register } });
    for (const { url } of [own, shared]) {
      const { text } = await scrapeMetrics(url);
      expect(text.match(/^orders_total 3$/gm)).toHaveLength(1);
      expect(text.match(/^# TYPE resilience_circuit_breaker_state /gm)).toHaveLength(1);
    }
  });

  it("go into the app's registry when given one, across two boots", async () => {
    const registry = new Registry();
    const given = { adapter: 'none', config, options: { registry }, providers: [Cards] };
    const first = await bootApp(given);
    await first.app.get(Cards).charge(() => 1);
    await first.app.close();
    expect(await registry.metrics()).not.toContain('ledger');
    await bootApp(given);
    registry.resetMetrics();
    expect((await registry.metrics()).match(/^resilience_retry_attempts_total.*"success".*$/gm)).toEqual([
      expect.stringMatching(/ 0$/),
    ]);
  });

  it('move with metrics.path, and go with false or enabled: false', async () => {
    const statusOf = async (metrics, path) => (await fetch((await bootApp({ config: { metrics } })).url + path)).status;
    expect(await statusOf({ path: '/internal/stats' }, '/internal/stats')).toBe(200);
    expect(await statusOf({ path: '/internal/stats' }, '/metrics')).toBe(404);
    expect(await statusOf({ path: false }, '/metrics')).toBe(404);
    expect(await statusOf({ enabled: false }, '/metrics')).toBe(404);
  });
});

describeWith('promtool', 'a scrape', () => {
  it('passes promtool, whatever the names hold', async () => {
    @Injectable()
    class Odd {
      @CircuitBreaker('a "quoted"\\name\nwith a break')
      async call() {}
    }
    new Counter({ name: 'orders_total', help: 'Orders.' });
    const { url } = await bootApp({ config: { serviceName: 'led"ger' }, providers: [Cards, Odd] });
    const { text } = await scrapeMetrics(url);
    expect(execFileSync('promtool', ['check', 'metrics'], { input: text, encoding: 'utf8' })).toBe('');
  });
});
