import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, it, jest } from '@jest/globals';
import { Controller, Get, Global, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Transport } from '@nestjs/microservices';
import { loadResilienceConfig, ResilienceModule } from 'nestjs-resilience-starter';
import { bootApp, captureLogs } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { probe, warming } from '../support/health.js';
import { serve } from '../support/http-server.js';
import { scrapeMetrics } from '../support/metrics.js';
import { eventually, freePort, LONG_TEST_MS, LONG_WAIT_MS } from '../support/servers.mjs';

jest.setTimeout(LONG_TEST_MS);

async function managementPort() {
  const management = { port: await freePort(), host: '127.0.0.1' };
  return { management, url: `http://127.0.0.1:${management.port}` };
}

/** Liveness and readiness. */
async function probes(url: string) {
  return [(await probe(url, '/health/live')).code, (await probe(url)).code];
}

const statusOf = async (url: string, init?: object) => (await fetch(url, init)).status;

describe('management.port', () => {
  it.each(['express', 'fastify'])("takes the probes and the metrics off the app's port on %s", async (adapter) => {
    @Controller('metrics')
    class Own {
      @Get() read() {
        return 'own';
      }
    }
    const { management, url } = await managementPort();
    const app = await bootApp({ adapter, config: { management }, controllers: [Own] });

    expect(await probes(url)).toEqual([200, 200]);
    expect((await scrapeMetrics(url)).text).toContain('# TYPE resilience_');
    expect(await probes(app.url)).toEqual([404, 404]);
    expect((await scrapeMetrics(app.url)).text).toBe('own');
  });

  it('serves a microservice', async () => {
    const { management, url } = await managementPort();
    @Module({ imports: [ResilienceModule.forRoot({ config: { management } })] })
    class Worker {}
    const options = { host: '127.0.0.1', port: await freePort() };
    const { logger } = captureLogs();
    const app = await NestFactory.createMicroservice(Worker, { transport: Transport.TCP, options, logger });
    afterTest(() => app.close());

    await app.listen();

    expect(await probes(url)).toEqual([200, 200]);
    expect((await scrapeMetrics(url)).text).toContain('# TYPE resilience_');
  });

  it('answers GET and HEAD on the configured paths, and nothing else', async () => {
    const { management, url } = await managementPort();
    await bootApp({ adapter: 'none', config: { management, health: { path: '/probes' }, metrics: { path: false } } });

    expect(await statusOf(`${url}/probes/ready/?verbose`)).toBe(200);
    expect(await statusOf(`${url}/probes/live`, { method: 'HEAD' })).toBe(200);
    expect(await statusOf(`${url}/probes/live`, { method: 'POST' })).toBe(404);
    expect(await statusOf(`${url}/metrics`)).toBe(404);
    expect(await statusOf(`${url}//%`)).toBe(404);
  });

  it("is live but not ready while the app's hooks run, and then while it warms up", async () => {
    const { management, url } = await managementPort();
    const seen: unknown[] = [];
    const look = async () => seen.push(await probes(url));
    let finishWarmup;
    const providers = [
      { provide: 'hooks', useValue: { onModuleInit: look, onApplicationBootstrap: look } },
      warming('main', () => new Promise((resolve) => (finishWarmup = resolve))),
    ];

    await bootApp({ adapter: 'none', config: { management, warmup: { enabled: true } }, providers });
    await look();
    finishWarmup();

    expect(seen).toEqual(Array(3).fill([200, 503]));
    await eventually(async () => (await probe(url)).code === 200);
  });

  it.each(['none', 'express'])(
    'fails readiness during the shutdown delay, and closes after every hook, with the adapter %s',
    async (adapter) => {
      const { management, url } = await managementPort();
      let seenByLastHook;
      @Global()
      @Module({})
      class Database {
        async onApplicationShutdown() {
          seenByLastHook = await probes(url);
        }
      }
      const resilience = ResilienceModule.forRoot({ config: { management, shutdown: { delay: '100ms' } } });
      // Of two global modules, the one imported first stops last.
      const { app, logs } = await bootApp({ adapter, resilience: Database, imports: [resilience] });

      await app.close();

      expect(logs).toContainEqual(expect.stringContaining('serving for another 100ms'));
      expect(seenByLastHook).toEqual([200, 503]);
      await expect(fetch(url)).rejects.toThrow('fetch failed');
    },
  );

  it('stops the start when it is taken, and says which setting moves it', async () => {
    const port = Number(new URL((await serve()).url).port);

    await expect(bootApp({ config: { management: { port, host: '127.0.0.1' } } })).rejects.toThrow(
      /EADDRINUSE.*resilience\.management\.port/,
    );
  });

  it('may be 0, and the log then has the port that was free', async () => {
    const { logs } = await bootApp({ adapter: 'none', config: { management: { port: 0, host: '127.0.0.1' } } });

    const [, port] = /on port (\d+)/.exec(logs.join())!;

    expect(await probes(`http://127.0.0.1:${port}`)).toEqual([200, 200]);
  });

  it('does not keep a process alive that has nothing else to do', async () => {
    const script = `
      import { Module } from '@nestjs/common';
      import { NestFactory } from '@nestjs/core';
      import { ResilienceModule } from 'nestjs-resilience-starter';
      class Script {}
      Module({ imports: [ResilienceModule.forRoot()] })(Script);
      await NestFactory.createApplicationContext(Script);`;
    const env = { RESILIENCE_MANAGEMENT_PORT: '0', RESILIENCE_MANAGEMENT_HOST: '127.0.0.1' };

    const run = promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], {
      env,
      timeout: LONG_WAIT_MS,
    });

    expect((await run).stdout).toContain('on port');
  });

  it('is set by its variable, but not by the one that Kubernetes makes for a Service of that name', () => {
    const portWith = (value) => loadResilienceConfig({ env: { RESILIENCE_MANAGEMENT_PORT: value } }).management.port;

    expect(['9464', 'false', 'tcp://127.0.0.1:80'].map(portWith)).toEqual([9464, false, false]);
  });
});
