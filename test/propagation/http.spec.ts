import { once } from 'node:events';
import { request } from 'node:http';
import { connect, constants } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, jest } from '@jest/globals';
import { All, Controller, Get, HttpException, Post, Res, UseGuards } from '@nestjs/common';
import {
  CircuitBreakerPolicy,
  classify,
  ConcurrencyLimit,
  currentAttempt,
  detached,
  getHttpClientToken,
  HedgePolicy,
  RetryPolicy,
  timeLeft,
  TimeLimitPolicy,
} from 'nestjs-resilience-starter';
import { systemClock } from '../../libs/resilience/src/core/time/clock.js';
import { bootBusyApp, prepareFlood } from '../load-shedding/busy-app.js';
import { bootApp } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { failureOf } from '../support/http-client.js';
import { serve } from '../support/http-server.js';
import { scrapeMetrics } from '../support/metrics.js';
import { eventually } from '../support/servers.mjs';

const NEXT = getHttpClientToken('next');
const TIMEOUT = 'x-request-timeout-ms';
const POST = { method: 'POST' };
const within = (ms, init = {}) => ({ ...init, headers: { [TIMEOUT]: String(ms) } });
const answering = (status, headers?) => serve((_request, response) => response.writeHead(status, headers).end());
const retry = (options = {}) => new RetryPolicy({ maxRetries: 3, delay: 1, jitter: 0, ...options });
const charge = () => new RetryPolicy({ idempotent: false }).execute(() => 'charged');

/** A timeout that lasts until the test calls `pass()`, however slow the machine is. */
function heldDeadline() {
  const timeout = 10_000_000;
  const { now, setTimer } = systemClock;
  const watchers = new Set<() => void>();
  let skipped = 0;
  const spies = [
    jest.spyOn(systemClock, 'now').mockImplementation(() => now() + skipped),
    jest.spyOn(systemClock, 'setTimer').mockImplementation((callback, ms) => {
      if (ms < timeout / 2) return setTimer(callback, ms);
      watchers.add(callback);
      return { cancel: () => watchers.delete(callback), keepAlive() {} };
    }),
  ];
  afterTest(() => spies.forEach((spy) => spy.mockRestore()));

  function pass() {
    // Each service of a chain counts from the request's arrival there.
    skipped = 2 * timeout;
    for (const watcher of watchers) watcher();
  }
  return { timeout, pass };
}

describe.each(['express', 'fastify'])('on %s', (adapter) => {
  /** A service whose one route runs `handle(http)`. `ended` holds what each run gave or threw. */
  async function service(handle, config = {}, guards: any[] = []) {
    const ended: unknown[] = [];
    let begun = 0;
    @Controller()
    class Api {
      @All()
      @UseGuards(...guards)
      async handle() {
        begun++;
        try {
          return (ended[ended.length] = await handle(http));
        } catch (error) {
          ended.push(error);
          throw error;
        }
      }
    }
    const booted = await bootApp({
      adapter,
      controllers: [Api],
      config: { propagation: { enabled: true }, http: { connectTimeout: '30s', readTimeout: '30s' }, ...config },
    });
    let closed = 0;
    booted.app.getHttpServer().on('request', (_request, response) => response.on('close', () => closed++));
    const http = booted.app.get(NEXT);
    const dropped = async (work, reason) =>
      (await scrapeMetrics(booted.url)).value('resilience_propagation_dropped_total', { work, reason });
    return { ...booted, http, ended, dropped, begun: () => begun, closed: () => closed };
  }

  /** Sends a request, and hangs up once `when` holds. */
  async function hangUp(url, init, when) {
    const sent = request(url, init).on('error', () => {});
    sent.end();
    await eventually(when);
    sent.destroy();
  }

  describe('a deadline', () => {
    it('is the earliest of the headers that make sense', async () => {
      const { url } = await service(() => ({ seconds: String(Math.ceil(timeLeft() / 10_000) * 10) }));
      const secondsFor = async (headers) => ((await (await fetch(url, { headers })).json()) as any).seconds;

      expect(await secondsFor({ [TIMEOUT]: '30000', 'connect-timeout-ms': '20000' })).toBe('20');
      expect(await secondsFor({ [TIMEOUT]: '30000', 'x-envoy-expected-rq-timeout-ms': '10000' })).toBe('10');
      expect(await secondsFor({ [TIMEOUT]: '30000', 'x-envoy-expected-rq-timeout-ms': '0' })).toBe('30');
      for (const senseless of ['', '-1', '1e3', '1.5', 'soon', '5, 7', '86400001', '9'.repeat(400)]) {
        expect(await secondsFor({ [TIMEOUT]: senseless })).toBe('Infinity');
      }
    });

    it('is passed on, or the time limit if that is less, but no longer once an effect is done', async () => {
      const next = await serve();
      const { url } = await service(async (http) => {
        await http.fetch(next.url, { ...POST, headers: { 'idempotency-key': 'a' } });
        await http.fetch(next.url);
        await new TimeLimitPolicy({ duration: '20s' }).execute(() => http.fetch(next.url));
      });

      await fetch(url, within(10_000, POST));

      const passedOn = next.requests.map(({ headers }) => headers[TIMEOUT] && Math.ceil(headers[TIMEOUT] / 5000) * 5);
      expect(passedOn).toEqual([10, undefined, 20]);
    });

    it('runs from the arrival, and once it has passed the handler does not begin', async () => {
      const slowGuard = { canActivate: () => sleep(60, true) };
      const { url, begun, dropped } = await service(() => 'paid', {}, [slowGuard]);

      const response = await fetch(url, within(30, POST));

      expect([response.status, response.headers.get('x-request-handled'), begun()]).toEqual([504, 'no', 0]);
      expect(await dropped('request', 'deadline')).toBe(1);
    });

    it('keeps a retry from waiting for a time past it', async () => {
      const busy = await answering(503, { 'retry-after': '50' });
      const { url, dropped } = await service((http) => retry().execute(() => http.fetch(busy.url)));

      expect((await fetch(url, within(30_000, POST))).status).toBe(500);

      expect(busy.requests).toHaveLength(1);
      expect(await dropped('retry', 'deadline')).toBe(1);
    });

    it("aborts a GET's running attempt, and opens no breaker", async () => {
      const silent = await serve(() => {});
      const breaker = new CircuitBreakerPolicy({ minimumNumberOfCalls: 1 });
      const { url, dropped } = await service((http) => breaker.execute(() => http.fetch(silent.url)));

      const { timeout, pass } = heldDeadline();
      const responding = fetch(url, within(timeout));
      await eventually(() => silent.requests.length === 1);
      pass();
      const response = await responding;

      expect([response.status, response.headers.get('x-request-handled')]).toEqual([504, null]);
      expect([breaker.state, await dropped('attempt', 'deadline')]).toEqual(['closed', 1]);
      await eventually(() => silent.requests[0].socket.destroyed);
    });

    it("that the next service finds over opens no breaker, though that service's own 504 does", async () => {
      const next = await answering(504);
      const breaker = new CircuitBreakerPolicy({ minimumNumberOfCalls: 1 });
      const { timeout, pass } = heldDeadline();
      const { url } = await service((http) => {
        pass();
        return breaker.execute(() => http.fetch(next.url));
      });

      await fetch(url, within(timeout, POST));
      expect([next.requests[0].headers[TIMEOUT], breaker.state]).toEqual(['0', 'closed']);

      await fetch(url, POST);
      expect(breaker.state).toBe('open');
    });

    it('that ends two services further on opens no breaker either', async () => {
      const silent = await serve(() => {});
      const ledger = await service((http) => http.fetch(silent.url));
      const payments = await service((http) => http.fetch(ledger.url));
      const breaker = new CircuitBreakerPolicy({ minimumNumberOfCalls: 1 });
      const { url, ended } = await service((http) => breaker.execute(() => http.fetch(payments.url, POST)));

      const { timeout, pass } = heldDeadline();
      const responding = fetch(url, within(timeout, POST));
      await eventually(() => silent.requests.length === 1);
      pass();
      await responding;

      expect([ended, breaker.state]).toMatchObject([[{ status: 500 }], 'closed']);
    });

    it('keeps a hedge from beginning', async () => {
      let attempts = 0;
      const { timeout, pass } = heldDeadline();
      const slow = () => (attempts++, pass(), eventually(async () => (await dropped('hedge', 'deadline')) > 0));
      const { url, dropped } = await service(() => new HedgePolicy({ delay: 20 }).execute(slow));

      await fetch(url, within(timeout, POST));

      expect([attempts, await dropped('hedge', 'deadline')]).toEqual([1, 1]);
    });

    it('reaches neither detached work nor what outlives the handler', async () => {
      let later: any;
      const { url, ended } = await service(() => {
        later = sleep(20).then(timeLeft);
        return [String(detached(timeLeft))];
      });

      await fetch(url, within(10_000));

      expect([ended, await later]).toEqual([[['Infinity']], Infinity]);
    });
  });

  describe('a caller that hangs up', () => {
    it("ends a retry's sleep at once", async () => {
      const busy = await answering(503, { 'retry-after': '50' });
      let isSleeping = false;
      const sleeper = retry({ onEvent: () => (isSleeping = true) });
      const { url, ended, dropped } = await service((http) => sleeper.execute(() => http.fetch(busy.url)));

      await hangUp(url, POST, () => isSleeping);

      await eventually(() => ended.length === 1);
      expect([ended[0], busy.requests.length]).toMatchObject([{ status: 503 }, 1]);
      expect(await dropped('retry', 'hang-up')).toBe(1);
    });

    it.each([
      ['GET', true],
      ['POST', false],
    ])('in a %s aborts the running attempt: %s', async (method, aborted) => {
      const signals: AbortSignal[] = [];
      async function work() {
        signals.push(currentAttempt()!.signal);
        await eventually(() => closed() === 1);
        throw new Error();
      }
      const { url, ended, closed } = await service(() => retry().execute(work));

      await hangUp(url, { method }, () => signals.length === 1);

      await eventually(() => ended.length === 1);
      expect(signals.map((signal) => signal.aborted)).toEqual([aborted]);
    });

    it.each(['GET', 'POST'])('leaves a %s that has charged to finish', async (method) => {
      let hasLeft = false;
      const book = () => (hasLeft ? 'booked' : Promise.reject(new Error()));
      const { url, ended, begun, closed } = await service(async () => {
        await charge();
        return retry({ maxRetries: 1000, delay: 10, multiplier: 1 }).execute(book);
      });

      await hangUp(url, { method }, () => begun() === 1);
      await eventually(() => closed() === 1);
      await sleep(100);
      hasLeft = true;

      await eventually(() => ended.length === 1);
      expect(ended).toEqual(['booked']);
    });
  });

  describe('an error answer', () => {
    it('lets three services with four attempts each make 4 calls, and 64 with the switch off', async () => {
      async function callsThroughChain(enabled) {
        const ledger = await answering(503);
        let next = ledger.url;
        for (let hop = 0; hop < 3; hop++) {
          const target = next;
          const call = (http) => retry().execute(() => http.fetch(target));
          next = (await service(call, { propagation: { enabled } })).url;
        }
        await fetch(next);
        return ledger.requests.length;
      }

      expect([await callsThroughChain(true), await callsThroughChain(false)]).toEqual([4, 64]);
    });

    it.each([
      ['a plain failure', () => {}, null],
      ['an effect', charge, 'false'],
      ['a retry that gave up', () => failureOf(retry().execute(() => Promise.reject(new Error()))), 'false'],
    ])("of the app's own after %s says x-should-retry: %s", async (_what, before, header) => {
      const { url } = await service(async () => {
        await before();
        throw new HttpException('Bad Gateway', 502);
      });

      expect((await fetch(url, POST)).headers.get('x-should-retry')).toBe(header);
    });

    it('does not say that it was not handled, though its handler has copied that from a response', async () => {
      @Controller()
      class Proxy {
        @Post()
        forward(@Res({ passthrough: true }) response) {
          response.header('x-request-handled', 'no');
          throw new HttpException('Service Unavailable', 503);
        }
      }
      const { url } = await bootApp({ adapter, controllers: [Proxy], config: { propagation: { enabled: true } } });

      expect((await fetch(url, POST)).headers.get('x-request-handled')).toBeNull();
    });

    it('passes on "do not retry" through a service that has no retry', async () => {
      const next = await answering(500, { 'x-should-retry': 'false' });
      const { url } = await service((http) => http.fetch(next.url));

      expect((await fetch(url)).headers.get('x-should-retry')).toBe('false');
    });
  });

  describe('a request that is refused before its handler', () => {
    async function limited(concurrencyLimit) {
      const runs: unknown[] = [];
      let open;
      const gate = new Promise((resolve) => (open = resolve));
      @Controller()
      class Api {
        @Post('route')
        route() {
          return runs.push('route') && gate;
        }
        @Post('decorated')
        @ConcurrencyLimit({ name: 'one' })
        async decorated() {
          return runs.push('decorated') && gate;
        }
        @Get('inside')
        inside() {
          return this.decorated();
        }
      }
      const config = {
        propagation: { enabled: true },
        concurrencyLimit: { instances: { one: { limit: 1, ...concurrencyLimit } } },
        routes: [{ match: 'POST /route', concurrencyLimit: 'one' }],
      };
      const { app, url } = await bootApp({ adapter, controllers: [Api], config });
      const first = fetch(`${url}/route`, POST);
      await eventually(() => runs.length === 1);
      return { app, url, runs, finish: () => (open(), first) };
    }
    const summary = ({ status, headers }) => [status, headers.get('x-request-handled')];

    it('says so, unlike one whose handler met the refusal', async () => {
      const { url, finish } = await limited({ maxQueue: 0 });

      expect(summary(await fetch(`${url}/route`, POST))).toEqual([503, 'no']);
      expect(summary(await fetch(`${url}/decorated`, POST))).toEqual([503, 'no']);
      expect(summary(await fetch(`${url}/inside`))).toEqual([503, null]);
      await finish();
    });

    it('says so under overload', async () => {
      const { port } = await bootBusyApp({ adapter, config: { propagation: { enabled: true } } });

      const answers = await (await prepareFlood(port))();

      const summaries = answers.map(({ status, head }) => `${status} ${head.includes('x-request-handled: no')}`);
      expect(new Set(summaries)).toEqual(new Set(['200 false', '503 true']));
    });

    it('says so during a shutdown', async () => {
      const { app, url, finish } = await limited({});
      void app.close();

      await eventually(async () => expect(summary(await fetch(`${url}/none`))).toEqual([503, 'no']));

      await finish();
    });

    it.each(['route', 'decorated'])('leaves the queue of a %s limit at its deadline', async (path) => {
      const { url, runs, finish } = await limited({});

      expect(summary(await fetch(`${url}/${path}`, within(150, POST)))).toEqual([504, 'no']);

      await finish();
      expect(runs).toEqual(['route']);
    });
  });

  it('with the switch off, no header is read or sent', async () => {
    const next = await answering(503, { 'x-request-handled': 'no' });
    const limit = new TimeLimitPolicy({ duration: '20s' });
    const call = (http) => limit.execute(() => http.fetch(next.url, POST));
    const { url, ended } = await service(call, { propagation: { enabled: false } });

    const response = await fetch(url, within(0, POST));

    expect([response.status, response.headers.get('x-should-retry')]).toEqual([500, null]);
    expect([next.requests[0].headers[TIMEOUT], classify(ended[0]).uncertain]).toEqual([undefined, true]);
  });
});

it('over HTTP/2, no retry begins for a caller that left while a guard ran', async () => {
  let attempts = 0;
  let ended;
  let stream;
  const outlastCaller = {
    async canActivate(context) {
      stream.close(constants.NGHTTP2_CANCEL);
      await once(context.getArgByIndex(1).raw, 'close');
      return true;
    },
  };
  @Controller()
  class Api {
    @Post()
    @UseGuards(outlastCaller)
    async handle() {
      ended = await failureOf(retry().execute(() => (attempts++, Promise.reject(new Error()))));
    }
  }
  const { url } = await bootApp({ adapter: 'http2', controllers: [Api], config: { propagation: { enabled: true } } });
  const session = connect(url);

  stream = session.request({ ':method': 'POST' }).end();
  await eventually(() => ended !== undefined);
  session.destroy();

  expect(attempts).toBe(1);
});

describe('a payment that the next service did not handle', () => {
  const refuse = (response) => response.writeHead(503, { 'x-request-handled': 'no' }).end();

  async function pay(replies, headers = {}) {
    const next = await serve((_request, response) => (replies.shift() ?? refuse)(response));
    const { app } = await bootApp({ adapter: 'none', config: { propagation: { enabled: true } } });
    const error = await failureOf(retry().execute(() => app.get(NEXT).fetch(next.url, { ...POST, headers })));
    return { requests: next.requests.length, uncertain: classify(error).uncertain };
  }

  it('had no effect, and is retried', async () => {
    expect(await pay([])).toEqual({ requests: 4, uncertain: false });
  });

  it('stays uncertain after a redirect, or after an attempt that got no answer', async () => {
    const redirect = (response) => response.writeHead(303, { location: '/receipt' }).end();
    const drop = (response) => response.destroy();

    expect(await pay([redirect])).toEqual({ requests: 2, uncertain: true });
    expect(await pay([drop], { 'idempotency-key': 'a' })).toEqual({ requests: 4, uncertain: true });
  });
});

describe('a retry', () => {
  it.each([
    [{ 'x-should-retry': 'false' }, {}, 1],
    [{ 'Stripe-Should-Retry': 'false' }, {}, 1],
    [{ 'x-should-retry': 'false' }, { retryExhausted: true }, 4],
    [{ 'x-should-retry': 'true' }, {}, 4],
  ])('that gets %j, with the options %j, makes %i call(s), with no switch', async (headers, options, calls) => {
    const next = await answering(503, headers);
    const { app } = await bootApp({ adapter: 'none' });

    await failureOf(retry(options).execute(() => app.get(NEXT).fetch(next.url)));

    expect(next.requests).toHaveLength(calls);
  });
});
