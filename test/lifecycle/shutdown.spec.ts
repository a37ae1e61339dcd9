import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { ConcurrencyLimit, currentAttempt, ResilienceModule, Retryable } from 'nestjs-resilience-starter';
import { bootApp } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { eventually } from '../support/servers.mjs';
import { heldDelay } from '../support/shutdown-delay.js';

@Controller()
class Desk {
  calls = 0;

  @Get('ping')
  ping() {
    return 'pong';
  }

  @Get('hang')
  hang() {
    this.calls++;
    return new Promise(() => {});
  }

  @Get('busy')
  @ConcurrencyLimit(100)
  async busy() {
    await pause(200 + (this.calls++ % 7) * 70);
  }

  @Retryable({ delay: '1m' })
  @ConcurrencyLimit(1)
  async call(work) {
    this.calls++;
    return work();
  }
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const boot = async (shutdown, adapter = 'express', hooks = {}) => {
  const providers = [{ provide: 'hooks', useValue: hooks }];
  const booted = await bootApp({ adapter, config: { shutdown }, controllers: [Desk], providers });
  return { ...booted, desk: booted.app.get(Desk) };
};

describe('a shutdown', () => {
  it.each(['express', 'fastify'])('fails readiness, and serves traffic for its delay, on %s', async (adapter) => {
    const { delay, end } = heldDelay();
    const { app, url } = await boot({ delay }, adapter);
    const closing = app.close();
    await eventually(async () => expect((await fetch(`${url}/health/ready`)).status).toBe(503));
    expect(await (await fetch(`${url}/ping`)).text()).toBe('pong');
    end();
    await closing;
    await expect(fetch(`${url}/ping`)).rejects.toThrow('fetch failed');
  });

  it.each([
    ['express', () => new ExpressAdapter()],
    ['fastify', () => new FastifyAdapter()],
  ])("serves for its delay before Nest's return503OnClosing takes effect, on %s", async (_name, createAdapter) => {
    const { delay, end } = heldDelay();
    @Module({ imports: [ResilienceModule.forRoot({ config: { shutdown: { delay } } })], controllers: [Desk] })
    class AppModule {}
    const app = await NestFactory.create(AppModule, createAdapter(), { logger: false, return503OnClosing: true });
    await app.listen(0, '127.0.0.1');
    const url = await app.getUrl();
    const statusOf = async (path) => (await fetch(`${url}/${path}`)).status;
    let finishCall;
    void app.get(Desk).call(() => new Promise((resolve) => (finishCall = resolve)));

    const closing = app.close();
    afterTest(() => closing);
    afterTest(() => finishCall());
    afterTest(end);

    await eventually(async () => (await statusOf('health/ready')) === 503);
    expect([await statusOf('ping'), await statusOf('health/live')]).toEqual([200, 200]);
    end();
    await eventually(async () => (await statusOf('ping')) === 503);
  });

  it('lets running and queued calls finish, but retries none', async () => {
    const { app, desk } = await boot({});
    const results: unknown[] = [];
    desk.call(() => pause(100).then(() => 'finished')).then((result) => results.push(result));
    desk.call(() => Promise.reject(new Error('failed once'))).catch((error) => results.push(error.message));
    await app.close();
    expect([results, desk.calls]).toEqual([['finished', 'failed once'], 2]);
  });

  it.each(['express', 'fastify'])('ends under steady keep-alive load, and aborts no call, on %s', async (adapter) => {
    const { app, url, desk, logs } = await boot({ grace: '15s' }, adapter);
    const agent = new Agent({ keepAlive: true });
    const request = () =>
      once(get(`${url}/busy`, { agent }), 'response').then(([answer]) => once(answer.resume(), 'end'));
    const clients = Promise.allSettled(
      Array.from({ length: 10 }, async () => {
        for (let sent = 0; sent < 100; sent++) await request();
      }),
    );
    await eventually(() => expect(desk.calls).toBeGreaterThan(15));
    await app.close();
    await clients;
    expect(logs.filter((line) => line.includes('grace is over'))).toEqual([]);
  });

  it('asks keep-alive clients to go elsewhere during its delay', async () => {
    const { delay, end } = heldDelay();
    const { app, url } = await boot({ delay });
    void app.close();
    await eventually(async () => expect((await fetch(`${url}/ping`)).headers.get('connection')).toBe('close'));
    end();
  });

  it("has begun by the time that the app's onModuleDestroy waits for a sleeping retry", async () => {
    const seen: unknown[] = [];
    const { app, url, desk } = await boot({}, 'express', {
      async onModuleDestroy() {
        seen.push((await fetch(`${url}/health/ready`)).status, await Promise.race([polling, pause(1000)]));
      },
    });
    const polling = desk.call(() => Promise.reject(new Error('last error'))).catch((error) => error.message);
    await app.close();
    expect(seen).toEqual([503, 'last error']);
  });

  it("lets a call that began late finish before the app's onModuleDestroy", async () => {
    const order: string[] = [];
    const { app, desk } = await boot({}, 'express', { onModuleDestroy: () => order.push('pool closed') });
    const late = () => desk.call(() => pause(300).then(() => order.push('late call')));
    void desk.call(() => pause(100)).then(late);
    await app.close();
    expect(order).toEqual(['late call', 'pool closed']);
  });

  it('aborts what outlasts the grace, and closes connections that would hold the server', async () => {
    const { app, url, desk, logs } = await boot({ grace: 100 });
    const hanging = fetch(`${url}/hang`).catch((error) => error.message);
    await eventually(() => expect(desk.calls).toBe(1));
    let signal;
    const never = () => new Promise(() => (signal = currentAttempt()!.signal));
    const calls = Promise.allSettled([desk.call(never), desk.call(never)]);
    await app.close();
    const aborted = {
      status: 'rejected',
      reason: expect.objectContaining({ message: 'The service is shutting down.' }),
    };
    expect([await calls, signal.aborted, await hanging]).toEqual([[aborted, aborted], true, 'fetch failed']);
    expect(logs).toContain('warn: shutdown.grace is over: aborting 2 unfinished call(s)');
  });

  it.each(['close', 'SIGTERM'])(
    'by %s rejects a call in a 60 s backoff, and the process exits without waiting it out',
    async (how) => {
      const child = spawn(process.execPath, ['test/lifecycle/fixtures/closing-app.mjs', how], {
        timeout: 30_000,
        killSignal: 'SIGKILL',
      });
      let output = '';
      child.stdout.on('data', (chunk) => (output += chunk));
      const closed = once(child, 'close');
      await once(child.stdout, 'data');
      if (how === 'SIGTERM') child.kill(how);
      expect(await closed).toEqual(how === 'close' ? [0, null] : [null, 'SIGTERM']);
      expect(output).toBe('sleeping\nthe last error\n');
    },
  );
});
