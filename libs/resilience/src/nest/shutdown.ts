import type { Server } from 'node:http';
import { Logger, ServiceUnavailableException } from '@nestjs/common';
import type { HttpAdapterHost } from '@nestjs/core';
import type { CallTracker } from '../core/call/call-tracker.js';
import type { Timer } from '../core/index.js';
import { systemClock } from '../core/time/clock.js';
import { formatDuration } from '../core/time/duration.js';

type Drain = (graceOver: AbortSignal) => Promise<void>;

const IDLE_SWEEP_MS = 50;

/** The order of a shutdown: readiness fails, the delay passes, retries stop, and running work gets its grace. */
export class Shutdown {
  begun = false;
  private readonly logger = new Logger('Resilience');
  private readonly drains: Drain[] = [];
  private graceTimer: Timer | undefined;
  private idleSweep: NodeJS.Timeout | undefined;

  constructor(
    private readonly config: { settings: { shutdown: { delay: number; grace: number } } },
    private readonly catalog: { tracker: CallTracker },
    private readonly adapterHost: HttpAdapterHost,
  ) {}

  /** `drain` starts once the delay has passed, and must end soon after its signal aborts. */
  onDrain(drain: Drain): void {
    this.drains.push(drain);
  }

  onModuleDestroy(): void {
    this.begun = true;
  }

  async beforeApplicationShutdown(): Promise<void> {
    const { delay, grace } = this.config.settings.shutdown;
    // Without a listening server there is no balancer to wait for.
    if (delay > 0 && this.server?.listening) {
      this.logger.log(`Shutting down: not ready, but serving for another ${formatDuration(delay)}`);
      await new Promise<void>((resolve) => systemClock.setTimer(resolve, delay));
    }
    const graceOver = new AbortController();
    // The timer outlives this hook, for the requests that Nest waits for as it closes the server.
    this.graceTimer?.cancel();
    this.graceTimer = systemClock.setTimer(() => this.endGrace(graceOver), grace);
    await Promise.all([this.catalog.tracker.drain(), ...this.drains.map((drain) => drain(graceOver.signal))]);
    // A keep-alive connection that was busy when the server closed would hold it open after its response.
    this.idleSweep ??= setInterval(() => this.sweep(graceOver.signal), IDLE_SWEEP_MS).unref();
  }

  onApplicationShutdown(): void {
    this.graceTimer?.cancel();
    clearInterval(this.idleSweep);
  }

  private get server(): Partial<Server> | undefined {
    return this.adapterHost.httpAdapter?.getHttpServer() as Partial<Server> | undefined;
  }

  private endGrace(graceOver: AbortController): void {
    const reason = new ServiceUnavailableException('The service is shutting down.');
    const unfinished = this.catalog.tracker.calls.length;
    if (unfinished > 0) this.logger.warn(`shutdown.grace is over: aborting ${unfinished} unfinished call(s)`);
    graceOver.abort(reason);
    this.catalog.tracker.abortAll(reason);
  }

  private sweep(graceOver: AbortSignal): void {
    if (graceOver.aborted) this.server?.closeAllConnections?.();
    else if (!this.server?.listening) this.server?.closeIdleConnections?.();
  }
}
