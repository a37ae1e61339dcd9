import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { CircuitBreaker, ConcurrencyLimit, ResilienceModule, Retryable, TimeLimit } from 'nestjs-resilience-starter';
import { OUR_OPTIONS } from './contenders.mjs';

/** What the compiler does with decorator syntax. */
export function decorate(type, key, decorators) {
  const descriptor = Object.getOwnPropertyDescriptor(type.prototype, key);
  Object.defineProperty(type.prototype, key, Reflect.decorate(decorators, type.prototype, key, descriptor));
}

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

export function appModule(metadata) {
  class AppModule {}
  Module(metadata)(AppModule);
  return AppModule;
}

export async function bootGuarded(work) {
  const Service = guardedProvider('Service', work);
  const module = appModule({ imports: [ResilienceModule.forRoot()], providers: [Service] });
  const app = await NestFactory.createApplicationContext(module, { logger: false });
  return { service: app.get(Service) };
}
