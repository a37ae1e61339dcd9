import { NestFactory } from '@nestjs/core';
import { ResilienceModule, ResilienceRegistry } from 'nestjs-resilience-starter';
import { appModule } from '../calls/by-hand.mjs';

/** An app with one shared rate limit, and the pipeline that has it. */
export async function bootSharing(url, limit) {
  const config = { sharedLimits: { url }, rateLimit: { instances: { provider: { ...limit, shared: true } } } };
  const module = appModule({ imports: [ResilienceModule.forRoot({ config })] });
  const app = await NestFactory.createApplicationContext(module, { logger: false });
  return { app, pipeline: app.get(ResilienceRegistry).pipeline('provider') };
}
