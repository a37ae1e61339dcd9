import { Controller, Get } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-resilience-starter';
import { appModule, decorate, guardedProvider } from './guarded-app.mjs';

const plain = { call: async () => 'ok' };
const Guarded = guardedProvider('Guarded', async () => 'ok');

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

const config = {
  retry: { instances: { route: { maxRetries: 3 } } },
  concurrencyLimit: { instances: { route: { limit: 100 } } },
  routes: [{ match: 'GET /intercepted', retry: 'route', concurrencyLimit: 'route' }],
};
const imports = process.argv[2] === 'bare' ? [] : [ResilienceModule.forRoot({ config })];
const app = await NestFactory.create(appModule({ imports, controllers: [Routes], providers: [Guarded] }), {
  logger: false,
});
await app.listen(0, '127.0.0.1');
const guarded = app.get(Guarded);

process.on('message', () => {
  const { user, system } = process.cpuUsage();
  process.send((user + system) / 1e6);
});
process.on('disconnect', () => process.exit());
process.send(await app.getUrl());
