import type { Server } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { HttpAdapterHost } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import type { LogLine } from '../core/engine/events.js';
import type { Metrics } from '../metrics/metrics.js';
import type { BoundedLog } from '../events/bounded-log.js';
import type { OpenRoutes } from '../management/open-routes.js';
import type { Shutdown } from '../lifecycle/shutdown.js';
import { Admission } from './admission.js';
import { nodeEventLoop } from './event-loop.js';
import { HttpGate } from './http-gate.js';
import { RequestPaths } from './request-paths.js';

const DRAIN_POLL_MS = 10;

const OVERLOADED: LogLine = {
  level: 'warn',
  source: 'load-shedding',
  message: 'Overloaded: answering 503 to the requests that there is no time for',
  fields: {},
};

/** Puts load shedding on the app's HTTP server. */
export class LoadShedding {
  private readonly admission: Admission;

  constructor(
    private readonly config: LoadedConfig,
    private readonly adapterHost: HttpAdapterHost,
    private readonly routes: OpenRoutes,
    private readonly shutdown: Shutdown,
    metrics: Metrics,
    log: BoundedLog,
  ) {
    this.admission = new Admission(nodeEventLoop, () => log.write(OVERLOADED));
    publishMetrics(metrics, this.admission);
  }

  onModuleInit(): void {
    const server: unknown = this.adapterHost.httpAdapter?.getHttpServer();
    // A worker may share its config with the web app.
    if (!server) return;

    const propagates = this.config.settings.propagation.enabled;
    new HttpGate(server as Server, this.admission, this.paths(), this.shutdown.begun, propagates).install();
    this.shutdown.onDrain((graceOver) => this.drain(graceOver));
  }

  private paths(): RequestPaths {
    const { loadShedding, management } = this.config.settings;
    const own = management.port === false ? this.routes.endpoints.map(({ path }) => path) : [];
    return new RequestPaths({ own, exempt: loadShedding.exempt, lowPriority: loadShedding.lowPriority });
  }

  /** Waits for the requests that wait now. Under steady traffic there is never a moment with none. */
  private async drain(graceOver: AbortSignal): Promise<void> {
    const beganAt = nodeEventLoop.now();
    while (!graceOver.aborted && this.admission.queue.oldestSince <= beganAt) await sleep(DRAIN_POLL_MS);
  }
}

function publishMetrics(metrics: Metrics, admission: Admission): void {
  metrics.counter(
    'resilience_load_shedding_requests_total',
    'Requests that were started, refused with 503, or abandoned by their client while they waited.',
    ['priority', 'outcome'],
    () =>
      Object.entries(admission.counts).flatMap(([priority, outcomes]) =>
        Object.entries(outcomes).map(([outcome, count]) => [{ priority, outcome }, count]),
      ),
  );
  metrics.gauge('resilience_load_shedding_waiting', 'Requests that wait to be started.', [], () => [
    [{}, admission.queue.size],
  ]);
  metrics.gauge(
    'resilience_load_shedding_overloaded',
    '1 while requests are being refused for overload.',
    [],
    () => [[{}, Number(admission.isOverloaded)]],
    'max',
  );
}
