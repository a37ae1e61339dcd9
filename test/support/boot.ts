import { afterEach } from '@jest/globals';
import { Logger, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-resilience-starter';

const open: { close(): Promise<void> }[] = [];

afterEach(async () => {
  for (const app of open.splice(0)) await app.close();
});

/** Sends Nest's log to the array that it returns, as `level: message` lines. */
export function captureLogs() {
  const logs: string[] = [];
  const levels = ['log', 'warn', 'error', 'debug', 'verbose'];
  const write = (level) => (message) => void logs.push(`${level}: ${message}`);
  const logger: any = Object.fromEntries(levels.map((level) => [level, write(level)]));
  Logger.overrideLogger(logger);
  return { logs, logger };
}

/**
 * Boots an app on a free loopback port, and closes it after the test.
 * `resilience` stands in for `forRoot({ config, ...options })`, and `setup` sees the app before it starts.
 */
export async function bootApp(given: any = {}) {
  const { config, options, providers, controllers, imports = [], adapter = 'express', setup } = given;
  const resilience = given.resilience ?? ResilienceModule.forRoot({ config, ...options });
  @Module({ imports: [resilience, ...imports], providers, controllers })
  class AppModule {}

  const { logs, logger } = captureLogs();
  const app = closingOnce(await create(AppModule, adapter, { logger, abortOnError: false }));
  open.push(app);
  await setup?.(app);
  if (adapter === 'none') return { app, url: '', logs };
  // After a stall, Node's 5 s would close an idle connection just as a client reuses it.
  app.getHttpServer().keepAliveTimeout = 60_000;
  await app.listen(0, '127.0.0.1');
  return { app, url: (await app.getUrl()) as string, logs };
}

/** A proxy, since Nest 10's own drops an assignment to `close`. */
function closingOnce(app): any {
  let closing;
  const close = () => (closing ??= app.close());
  return new Proxy(app, { get: (_, key) => (key === 'close' ? close : app[key]) });
}

async function create(module, adapter, options) {
  if (adapter === 'none') return NestFactory.createApplicationContext(module, options);
  if (adapter === 'express') return NestFactory.create(module, options);
  const { FastifyAdapter } = await import('@nestjs/platform-fastify');
  return NestFactory.create(module, new FastifyAdapter({ http2: adapter === 'http2' } as any), options);
}
