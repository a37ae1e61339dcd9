import { Logger } from '@nestjs/common';
import type { LoadedConfig } from '../config/load-config.js';
import { Shutdown } from '../lifecycle/shutdown.js';
import { Startup } from '../lifecycle/startup.js';
import { type OpenResponse, OpenRoutes } from '../management/open-routes.js';
import { type Feature, provideClass, RESILIENCE_CONFIG } from '../nest/feature.js';
import { CircuitBreakerRegistry } from '../registry/registries.js';
import { WARMUP } from '../warmup/warmup.feature.js';
import { type CheckResult, PASSING, ReadinessChecks } from './readiness-checks.js';
import { ResilienceHealthIndicator } from './resilience.health.js';

export function healthFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, OpenRoutes, Startup, ResilienceHealthIndicator, ReadinessChecks];
  const providers = [
    provideClass(ReadinessChecks, RESILIENCE_CONFIG),
    provideClass(ResilienceHealthIndicator, WARMUP, Shutdown, CircuitBreakerRegistry),
    { provide: Symbol('Probes'), inject, useFactory: serveProbes },
  ];
  return { providers, exports: [ReadinessChecks, ResilienceHealthIndicator] };
}

function serveProbes(
  { settings }: LoadedConfig,
  routes: OpenRoutes,
  startup: Startup,
  indicator: ResilienceHealthIndicator,
  appChecks: ReadinessChecks,
): void {
  const { enabled, path } = settings.health;
  if (!enabled || path === false) return;
  let lastFailing = '';

  async function checkReadiness(): Promise<CheckResult[]> {
    // The management port answers while the app's hooks run, when its checks may not be ready to be asked.
    if (!startup.isFinished) return [{ startup: { status: 'down' } }];
    const ofApp = await appChecks.run();
    return [indicator.checkWarmup(), indicator.checkShutdown(), indicator.checkCircuitBreakers(), ...ofApp];
  }

  routes.get('health.path', `${path}/live`, async () => terminusResponse({}, {}));
  routes.get('health.path', `${path}/ready`, async () => {
    const entries = (await checkReadiness()).flatMap((result) => Object.entries(result));
    const info = Object.fromEntries(entries.filter(([, entry]) => PASSING.includes(entry?.status)));
    const error = Object.fromEntries(entries.filter(([, entry]) => entry?.status === 'down'));

    const failing = Object.keys(error).join(', ');
    if (failing !== lastFailing) new Logger('Health').log(failing ? `Not ready: ${failing}` : 'Ready');
    lastFailing = failing;
    return terminusResponse(info, error);
  });
}

/** `info` is what passes, and `error` what fails. */
function terminusResponse(info: CheckResult, error: CheckResult): OpenResponse {
  const fails = Object.keys(error).length > 0;
  const passingStatus = Object.values(info).some(({ status }) => status === 'degraded') ? 'degraded' : 'ok';
  const report = { status: fails ? 'error' : passingStatus, info, error, details: { ...info, ...error } };
  return { status: fails ? 503 : 200, contentType: 'application/json', body: JSON.stringify(report) };
}
