import { monitorEventLoopDelay } from 'node:perf_hooks';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-resilience-starter';
import { appModule } from './by-hand.mjs';
import { guardedProvider } from './guarded-app.mjs';
import { serve } from './server-process.mjs';

const providers = Array.from({ length: 1000 }, (_, n) => guardedProvider(`Service${n}`, async () => {}));
const app = await NestFactory.create(appModule({ imports: [ResilienceModule.forRoot()], providers }), {
  logger: false,
});
const delay = monitorEventLoopDelay({ resolution: 1 });
delay.enable();

await serve(app, () => {
  const longestMs = delay.max / 1e6;
  delay.reset();
  return longestMs;
});
