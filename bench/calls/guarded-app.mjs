import { NestFactory } from '@nestjs/core';
import { CircuitBreaker, ConcurrencyLimit, ResilienceModule, Retryable, TimeLimit } from 'nestjs-resilience-starter';
import { appModule, decorate } from './by-hand.mjs';
import { OUR_OPTIONS } from './contenders.mjs';

/** A provider whose method `call` is `work` under the four policies. */
export function guardedProvider(name, work) {
  const { [name]: type } = { [name]: class {} };
  Object.defineProperty(type.prototype, 'call', { value: work, configurable: true, writable: true });
  decorate(type, 'call', [
    Retryable(OUR_OPTIONS.retry.retry),
    ConcurrencyLimit(OUR_OPTIONS.limit.concurrencyLimit),
    CircuitBreaker(),
    TimeLimit(OUR_OPTIONS.time.timeLimit),
  ]);
  return type;
}

export async function bootGuarded(work) {
  const Service = guardedProvider('Service', work);
  const module = appModule({ imports: [ResilienceModule.forRoot()], providers: [Service] });
  const app = await NestFactory.createApplicationContext(module, { logger: false });
  return { service: app.get(Service) };
}
