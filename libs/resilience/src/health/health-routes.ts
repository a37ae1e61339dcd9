import { Logger } from '@nestjs/common';
import type { LoadedConfig } from '../config/load-config.js';
import type { OpenResponse, OpenRoutes } from '../management/open-routes.js';
import type { Startup } from '../lifecycle/startup.js';
import { type CheckResult, healthReport } from './health-report.js';
import type { ReadinessChecks } from './readiness-checks.js';
import type { ResilienceHealthIndicator } from './resilience.health.js';

/** Serves liveness and readiness. */
export class HealthRoutes {
  private readonly logger = new Logger('Health');
  private lastFailing = '';

  constructor(
    config: LoadedConfig,
    routes: OpenRoutes,
    private readonly startup: Startup,
    private readonly indicator: ResilienceHealthIndicator,
    private readonly appChecks: ReadinessChecks,
  ) {
    const { enabled, path } = config.settings.health;
    if (!enabled || path === false) return;
    routes.get('health.path', `${path}/live`, async () => responseFor(healthReport([])));
    routes.get('health.path', `${path}/ready`, () => this.answerReadiness());
  }

  private async answerReadiness(): Promise<OpenResponse> {
    const report = healthReport(await this.readinessResults());
    this.logChange(Object.keys(report.error).join(', '));
    return responseFor(report);
  }

  private async readinessResults(): Promise<CheckResult[]> {
    // The management port answers while the app's hooks run, when its checks may not be ready to be asked.
    if (!this.startup.isFinished) return [{ startup: { status: 'down' } }];

    const ofApp = await this.appChecks.run();
    const { indicator } = this;
    return [indicator.checkWarmup(), indicator.checkShutdown(), indicator.checkCircuitBreakers(), ...ofApp];
  }

  private logChange(failing: string): void {
    if (failing === this.lastFailing) return;
    this.lastFailing = failing;
    this.logger.log(failing ? `Not ready: ${failing}` : 'Ready');
  }
}

function responseFor(report: { status: string }): OpenResponse {
  const status = report.status === 'error' ? 503 : 200;
  return { status, contentType: 'application/json', body: JSON.stringify(report) };
}
