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
import { idempotentRouteOf, isDeclaredIdempotent } from './idempotent.decorator.js';

/** An `Idempotency`, or undefined in an app with no idempotent route. */
export const IDEMPOTENCY = Symbol('Idempotency');

type Dependencies = ConstructorParameters<typeof Idempotency> extends [unknown, ...infer Rest] ? Rest : never;

export function idempotencyFeature(): Feature {
  const dependencies = [
    RESILIENCE_CONFIG,
    RESILIENCE_OPTIONS,
    EmbeddedStore,
    ReadinessChecks,
    Shutdown,
    Metrics,
    BoundedLog,
  ];
  const inject = [ModulesContainer, ApplicationConfig, AppProviders, Startup, ...dependencies];
  return { providers: [{ provide: IDEMPOTENCY, inject, useFactory: createIdempotency }] };
}

async function createIdempotency(
  modules: ModulesContainer,
  app: ApplicationConfig,
  providers: AppProviders,
  startup: Startup,
  ...dependencies: Dependencies
): Promise<Idempotency | undefined> {
  const names = idempotentHandlers(modules, app, providers);
  if (names.length === 0) return undefined;

  const { Idempotency } = await import('./idempotency.js');
  const idempotency = new Idempotency(names, ...dependencies);
  // Not sooner, since a start that fails must leave no socket open.
  void startup.finished.then(() => idempotency.start());
  return idempotency;
}

/** Their names. It throws if `@Idempotent` is where it cannot work. */
export function idempotentHandlers(
  modules: ModulesContainer,
  app: ApplicationConfig,
  providers: AppProviders,
): string[] {
  const methods = idempotentMethodsOf(providers);
  if (methods.length === 0) return [];

  const hidden = methods.find(({ method }) => !idempotentRouteOf(method));
  if (hidden) throw new Error(`${hidden.name} has a decorator that hides @Idempotent. Put @Idempotent above it.`);

  const routeHandlers = new Set<object>(Array.from(appRoutes(modules, app), ({ handler }) => handler));
  const misplaced = methods.find(({ method }) => !routeHandlers.has(method) || isEventStream(method));
  if (misplaced) throw new Error(`${misplaced.name} is @Idempotent, which is only for an HTTP route with one answer.`);
  return methods.map(({ name }) => name);
}

function idempotentMethodsOf(providers: AppProviders): { name: string; method: object }[] {
  const scanner = new MetadataScanner();
  return providers.classes().flatMap(({ name, prototype }) =>
    scanner
      .getAllMethodNames(prototype)
      .filter((key) => idempotentRouteOf(prototype[key]) || isDeclaredIdempotent(prototype, key))
      .map((key) => ({ name: `${name}.${key}`, method: prototype[key] })),
  );
}
