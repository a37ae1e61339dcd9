import { Logger, ServiceUnavailableException } from '@nestjs/common';
import type { LazyModuleLoader } from '@nestjs/core';
import type { HealthCheckResult, HealthCheckService, HealthIndicatorFunction } from '@nestjs/terminus';
import type { OpenResponse, OpenRoutes } from '../nest/open-routes.js';
import type { ReadinessCheck } from './readiness-checks.js';

/** Serves liveness and readiness through Terminus. */
export class HealthRoutes {
  private readonly logger = new Logger('Health');
  private terminus: Promise<HealthCheckService> | undefined;
  private lastFailing = '';

  constructor(
    private readonly loader: LazyModuleLoader,
    private readonly readinessChecks: () => ReadinessCheck[],
  ) {}

  mount(routes: OpenRoutes, path: string): void {
    routes.get('health.path', `${path}/live`, async () => respond(await this.run([])));
    routes.get('health.path', `${path}/ready`, async () => {
      const result = await this.run(this.readinessChecks());
      this.logChange(result);
      return respond(result);
    });
  }

  private async run(checks: ReadinessCheck[]): Promise<HealthCheckResult> {
    const terminus = await (this.terminus ??= this.loadTerminus());
    try {
      return await terminus.check(checks as HealthIndicatorFunction[]);
    } catch (error) {
      if (error instanceof ServiceUnavailableException) return error.getResponse() as HealthCheckResult;
      throw error;
    }
  }

  /**
   * Waits for the first probe, because Terminus 12 is ESM only: a CommonJS app's jest could not even import
   * this library otherwise. Ours is apart from any TerminusModule of the app, and does not log each failed probe.
   */
  private async loadTerminus(): Promise<HealthCheckService> {
    const { HealthCheckService, TerminusModule } = await import('@nestjs/terminus').catch(
      (cause: unknown) => {
        const advice = 'Install the one that matches your Nest, as in: npm install @nestjs/terminus@11';
        throw new Error(`The health routes could not load Terminus. ${advice} (${String(cause)})`, { cause });
      },
    );
    const module = await this.loader.load(() => TerminusModule.forRoot({ logger: false }));
    return module.get(HealthCheckService);
  }

  private logChange({ error }: HealthCheckResult): void {
    const failing = Object.keys(error ?? {}).join(', ');
    if (failing === this.lastFailing) return;
    this.lastFailing = failing;
    if (failing) this.logger.warn(`Not ready: ${JSON.stringify(error)}`);
    else this.logger.log('Ready');
  }
}

function respond(result: HealthCheckResult): OpenResponse {
  const failed = Object.keys(result.error ?? {}).length > 0;
  return {
    status: failed ? 503 : 200,
    contentType: 'application/json; charset=utf-8',
    body: JSON.stringify(result),
  };
}
