import { Logger, ServiceUnavailableException } from '@nestjs/common';
import type { LazyModuleLoader } from '@nestjs/core';
import type { HealthCheckResult, HealthCheckService } from '@nestjs/terminus';
import type { LoadedConfig } from '../config/load-config.js';
import type { OpenResponse, OpenRoutes } from '../nest/open-routes.js';
import type { ReadinessChecks } from './readiness-checks.js';
import type { ResilienceHealthIndicator } from './resilience.health.js';

/** Serves liveness and readiness through Terminus, and logs a change of readiness rather than each probe. */
export function mountHealthRoutes(
  { settings: { health } }: LoadedConfig,
  routes: OpenRoutes,
  loader: LazyModuleLoader,
  own: ResilienceHealthIndicator,
  added: ReadinessChecks,
): void {
  if (!health.enabled || health.path === false) return;
  const builtIn = [() => own.checkWarmup(), () => own.checkShutdown(), () => own.checkCircuitBreakers()];
  let terminus: Promise<HealthCheckService> | undefined;
  let lastFailing = '';

  async function probe(checks: (() => unknown)[]): Promise<OpenResponse & { failing: string }> {
    const result = await (await (terminus ??= loadTerminus(loader))).check(checks as never).catch((error: unknown) => {
      if (error instanceof ServiceUnavailableException) return error.getResponse() as HealthCheckResult;
      throw error;
    });
    const failing = Object.keys(result.error ?? {}).join(', ');
    return { failing, status: failing ? 503 : 200, contentType: 'application/json', body: JSON.stringify(result) };
  }

  routes.get('health.path', `${health.path}/live`, () => probe([]));
  routes.get('health.path', `${health.path}/ready`, async () => {
    const { failing, ...response } = await probe([...builtIn, ...added.all]);
    if (failing !== lastFailing) new Logger('Health').log(failing ? `Not ready: ${failing}` : 'Ready');
    lastFailing = failing;
    return response;
  });
}

/**
 * Waits for the first probe, because Terminus 12 is ESM only: a CommonJS app's jest could not even import this
 * library otherwise. This TerminusModule is apart from any that the app has.
 */
async function loadTerminus(loader: LazyModuleLoader): Promise<HealthCheckService> {
  const { HealthCheckService, TerminusModule } = await import('@nestjs/terminus').catch((cause: unknown) => {
    throw new Error(`Terminus did not load. On Nest 11, run: npm install @nestjs/terminus@11 (${String(cause)})`);
  });
  return (await loader.load(() => TerminusModule.forRoot({ logger: false }))).get(HealthCheckService);
}
