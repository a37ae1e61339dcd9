import { Controller, Get } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { appModule, decorate } from './by-hand.mjs';
import { serve } from './server-process.mjs';

const plain = { call: async () => 'ok' };

class Routes {
  unguarded() {
    return plain.call();
  }

  decorated() {
    return guarded.call();
  }

  intercepted() {
    return plain.call();
  }
}
Controller()(Routes);
for (const route of ['unguarded', 'decorated', 'intercepted']) decorate(Routes, route, [Get(route)]);

async function library() {
  const { ResilienceModule } = await import('nestjs-resilience-starter');
  const { guardedProvider } = await import('./guarded-app.mjs');
  const config = {
    propagation: { enabled: process.argv[2] === 'propagating' },
    retry: { instances: { route: { maxRetries: 3 } } },
    concurrencyLimit: { instances: { route: { limit: 100 } } },
    routes: [{ match: 'GET /intercepted', retry: 'route', concurrencyLimit: 'route' }],
  };
  return { imports: [ResilienceModule.forRoot({ config })], providers: [guardedProvider('Guarded', async () => 'ok')] };
}

const metadata = process.argv[2] === 'bare' ? {} : await library();
const app = await NestFactory.create(appModule({ ...metadata, controllers: [Routes] }), { logger: false });
const guarded = metadata.providers && app.get(metadata.providers[0]);

await serve(app, () => {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
});
