// The service under load. It ends when its parent does.
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-resilience-starter';
import { CONTENDERS } from './contenders.mjs';
import { compute } from './work.mjs';

const { adapter, contender, roundsPerMs, waitMs } = JSON.parse(process.argv[2]);
const { config, setup } = CONTENDERS[contender];

class Routes {
  async work() {
    await sleep(waitMs);
    return compute(4 * roundsPerMs);
  }

  light() {
    return compute(0.3 * roundsPerMs);
  }

  async heavy() {
    await sleep(10 * waitMs);
    return compute(30 * roundsPerMs);
  }

  async report() {
    await sleep(waitMs);
    return compute(200 * roundsPerMs);
  }

  async slow() {
    await sleep(500);
    return 'ok';
  }

  pause() {
    return compute(500 * roundsPerMs);
  }

  trivial() {
    return 'ok';
  }
}
Controller()(Routes);
for (const route of ['work', 'light', 'heavy', 'report', 'slow', 'pause', 'trivial']) {
  Get(route)(Routes.prototype, route, Object.getOwnPropertyDescriptor(Routes.prototype, route));
}

class AppModule {}
Module({ imports: [ResilienceModule.forRoot({ config })], controllers: [Routes] })(AppModule);

async function createApp() {
  if (adapter === 'express') return NestFactory.create(AppModule, { logger: false });
  const { FastifyAdapter } = await import('@nestjs/platform-fastify');
  return NestFactory.create(AppModule, new FastifyAdapter(), { logger: false });
}

const app = await createApp();
await setup?.(app, adapter);
await app.listen(0, '127.0.0.1');

process.on('message', () => {
  const { user, system } = process.cpuUsage();
  process.send({ cpuSeconds: (user + system) / 1e6, mostMegabytes: process.resourceUsage().maxRSS / 1024 });
});
process.on('disconnect', () => process.exit());
process.send(app.getHttpServer().address().port);
