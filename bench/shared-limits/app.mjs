import { NestFactory } from '@nestjs/core';
import { ResilienceModule, ResilienceRegistry } from 'nestjs-resilience-starter';
import { appModule } from '../calls/by-hand.mjs';

/** An app with one shared rate limit, and the pipeline that has it. */
export async function bootSharing(url, limit) {
  // Replicas of an earlier run would keep their shares in its group.
  const sharedLimits = { url, group: JSON.stringify(limit) };
  const config = { sharedLimits, rateLimit: { instances: { provider: { ...limit, shared: true } } } };
  const module = appModule({ imports: [ResilienceModule.forRoot({ config })] });
  const app = await NestFactory.createApplicationContext(module, { logger: false });
  return { app, pipeline: app.get(ResilienceRegistry).pipeline('provider') };
}
