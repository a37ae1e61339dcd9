import type { Server } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger, ServiceUnavailableException } from '@nestjs/common';
import type { HttpAdapterHost } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import type { CallTracker } from '../core/engine/call-tracker.js';
import type { Timer } from '../core/index.js';
import { systemClock } from '../core/time/clock.js';
import { formatDuration } from '../core/time/duration.js';

type Drain = (graceOver: AbortSignal) => Promise<void>;

const POLL_MS = 50;

/** The order of a shutdown: readiness fails, the delay passes, retries stop, and running work gets its grace. */
export class Shutdown {
  private readonly beginning = new AbortController();
  /** Aborts before any of the app's shutdown hooks runs. */
  readonly begun: AbortSignal = this.beginning.signal;
  private readonly logger = new Logger('Resilience');
  private readonly drains: Drain[] = [];
  private readonly graceOver = new AbortController();
  private drained: Promise<void> | undefined;
  private graceTimer: Timer | undefined;
  private idleSweep: NodeJS.Timeout | undefined;

  constructor(
    private readonly config: LoadedConfig,
    private readonly catalog: { tracker: CallTracker },
    private readonly adapterHost: HttpAdapterHost,
  ) {}

  /** `drain` starts once the delay has passed, and must end soon after its signal aborts. */
  onDrain(drain: Drain): void {
    this.drains.push(drain);
  }

  begin(): void {
    if (this.begun.aborted) return;
    this.beginning.abort();
    // A busy keep-alive client would otherwise stay until the end, and then lose a request.
    this.server?.prependListener?.('request', (_request, response) => (response.shouldKeepAlive = false));
    this.drained = this.drain().catch((error: Error) => this.logger.error('A drain failed', error.stack));
  }

  /** Waits for the calls that run now. Under steady traffic there is never a moment with none. */
  async awaitCalls(): Promise<void> {
    const { calls } = this.catalog.tracker;
    const running = new Set(calls);
    while (!this.graceOver.signal.aborted && calls.some((call) => running.has(call))) await sleep(POLL_MS);
  }

  async beforeApplicationShutdown(): Promise<void> {
    await this.drained;
    await this.awaitCalls();
    // A keep-alive connection that was busy when the server closed would hold it open after its response.
    this.idleSweep ??= setInterval(() => this.sweep(), POLL_MS).unref();
  }

  onApplicationShutdown(): void {
    this.graceTimer?.cancel();
    clearInterval(this.idleSweep);
    // So that closing the app a second time waits for nothing.
    this.graceOver.abort();
  }

  private get server(): Partial<Server> | undefined {
    return this.adapterHost.httpAdapter?.getHttpServer() as Partial<Server> | undefined;
  }

  private async drain(): Promise<void> {
    const { delay, grace } = this.config.settings.shutdown;
    // Without a listening server there is no balancer to wait for.
    const isProbed = this.server?.listening || this.config.settings.management.port !== false;
    if (delay > 0 && isProbed) {
      this.logger.log(`Shutting down: not ready, but serving for another ${formatDuration(delay)}`);
      await new Promise<void>((resolve) => systemClock.setTimer(resolve, delay));
    }
    // The timer also bounds the requests that Nest waits for as it closes the server.
    this.graceTimer = systemClock.setTimer(() => this.endGrace(), grace);
    this.catalog.tracker.stopRetrying();
    await Promise.all(this.drains.map((drain) => drain(this.graceOver.signal)));
  }

  private endGrace(): void {
    const reason = new ServiceUnavailableException('The service is shutting down.');
    const unfinished = this.catalog.tracker.calls.length;
    if (unfinished > 0) this.logger.warn(`shutdown.grace is over: aborting ${unfinished} unfinished call(s)`);
    this.graceOver.abort(reason);
    this.catalog.tracker.abortAll(reason);
  }

  private sweep(): void {
    if (this.graceOver.signal.aborted) this.server?.closeAllConnections?.();
    else if (!this.server?.listening) this.server?.closeIdleConnections?.();
  }
}
