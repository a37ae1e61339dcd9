import { ApplicationConfig, MetadataScanner, ModulesContainer } from '@nestjs/core';
import { BoundedLog } from '../events/bounded-log.js';
import { ReadinessChecks } from '../health/readiness-checks.js';
import { EmbeddedStore } from '../jobs/api/job-scheduler.js';
import { Shutdown } from '../lifecycle/shutdown.js';
import { Startup } from '../lifecycle/startup.js';
import { Metrics } from '../metrics/metrics.js';
import { type Feature, RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/feature.js';
import { AppProviders } from '../nest/internals/app-providers.js';
import { appRoutes, isEventStream } from '../nest/internals/app-routes.js';
import type { Idempotency } from './idempotency.js';
import { idempotentRouteOf, isHidden } from './idempotent.decorator.js';

/** An `Idempotency`, or undefined in an app with no idempotent route. */
export const IDEMPOTENCY = Symbol('Idempotency');

type Dependencies = ConstructorParameters<typeof Idempotency> extends [unknown, ...infer Rest] ? Rest : never;

export function idempotencyFeature(): Feature {
  const forStore = [RESILIENCE_CONFIG, RESILIENCE_OPTIONS, EmbeddedStore, Startup, ReadinessChecks, Shutdown];
  const inject = [ModulesContainer, ...forStore, Metrics, BoundedLog];
  return { providers: [{ provide: IDEMPOTENCY, inject, useFactory: createIdempotency }] };
}

async function createIdempotency(modules: ModulesContainer, ...rest: Dependencies): Promise<Idempotency | undefined> {
  const handlers = idempotentHandlers(modules);
  if (handlers.length === 0) return undefined;
  const { Idempotency } = await import('./idempotency.js');
  return new Idempotency(handlers, ...rest);
}

/** Their names. It throws if `@Idempotent` is where it cannot work. */
export function idempotentHandlers(modules: ModulesContainer): string[] {
  const routeHandlers = new Set(appRoutes(modules, new ApplicationConfig()).map(({ handler }) => handler));
  const names: string[] = [];
  for (const { name: className, prototype } of new AppProviders(modules).classes()) {
    for (const key of new MetadataScanner().getAllMethodNames(prototype)) {
      const method = prototype[key];
      const name = `${className}.${key}`;
      if (isHidden(prototype, key)) {
        throw new Error(`${name} has a decorator that hides @Idempotent. Put @Idempotent above it.`);
      }
      if (!idempotentRouteOf(method)) continue;
      if (routeHandlers.has(method) && !isEventStream(method)) names.push(name);
      else throw new Error(`${name} is @Idempotent, which is only for an HTTP route with one answer.`);
    }
  }
  return names;
}
