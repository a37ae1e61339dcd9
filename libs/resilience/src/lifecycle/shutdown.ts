import type { Server } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger, ServiceUnavailableException } from '@nestjs/common';
import type { HttpAdapterHost } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import type { CallTracker } from '../core/engine/call-tracker.js';
import type { Timer } from '../core/index.js';
import { systemClock } from '../core/time/clock.js';
import { formatDuration } from '../core/time/duration.js';
import { RunningHandlers } from './running-handlers.js';

type Drain = (graceOver: AbortSignal) => Promise<void>;

const POLL_MS = 50;

/** The order of a shutdown: readiness fails, the delay passes, retries stop, and running work gets its grace. */
export class Shutdown {
  private readonly beginning = new AbortController();
  /** Aborts before any of the app's shutdown hooks runs. */
  readonly begun: AbortSignal = this.beginning.signal;
  readonly handlers = new RunningHandlers();
  /** True from the last wait for handlers, after which Nest closes the servers. */
  isClosingServers = false;

  private readonly logger = new Logger('Resilience');
  private readonly drains: Drain[] = [];
  private readonly graceOver = new AbortController();
  private holdsBackDestroyHooks = false;
  private delayPassed: Promise<void> | undefined;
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

  /** Keeps every `onModuleDestroy` waiting for the delay and the running handlers, since one would close a server. */
  holdBackDestroyHooks(): void {
    this.holdsBackDestroyHooks = true;
  }

  onApplicationBootstrap(): void {
    if (this.config.settings.shutdown.delay > 0) this.postponeClosingAnswers();
  }

  /** Resolves when the app's own shutdown hooks may run. */
  async begin(): Promise<void> {
    if (this.begun.aborted) return;
    this.beginning.abort();
    // A busy keep-alive client would otherwise stay until the end, and then lose a request.
    this.server?.prependListener?.('request', (_request, response) => (response.shouldKeepAlive = false));
    this.drained = this.drain().catch((error: Error) => this.logger.error('A drain failed', error.stack));

    if (!this.holdsBackDestroyHooks) return;
    await this.delayPassed;
    await this.waitWhile(this.handlers.watchCurrent());
  }

  async beforeApplicationShutdown(): Promise<void> {
    await this.drained;
    await this.waitWhile(this.watchCurrentCalls());

    this.isClosingServers = true;
    await this.waitWhile(this.handlers.watchCurrent());
    // A reply is written just after its handler ends, and most transports drop it as they close.
    if (this.handlers.hasServed) await sleep(POLL_MS);

    // A keep-alive connection that was busy when the server closed would hold it open after its response.
    this.idleSweep ??= setInterval(() => this.closeConnections(), POLL_MS).unref();
  }

  /** Waits for the handlers and calls that began while the servers were closing. */
  async awaitLateWork(): Promise<void> {
    await this.waitWhile(this.handlers.watchCurrent());
    await this.waitWhile(this.watchCurrentCalls());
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

  /** Under `return503OnClosing`, Nest answers 503 from the adapter's `beforeClose`, which it calls before any hook. */
  private postponeClosingAnswers(): void {
    const adapter = this.adapterHost.httpAdapter as { beforeClose?(): void | Promise<void> } | undefined;
    const beforeClose = adapter?.beforeClose?.bind(adapter);
    if (!adapter || !beforeClose) return;

    adapter.beforeClose = () => undefined;
    this.onDrain(async () => beforeClose());
  }

  private async drain(): Promise<void> {
    const { delay, grace } = this.config.settings.shutdown;
    if (delay > 0 && this.mayHaveBalancer()) {
      this.logger.log(`Shutting down: not ready, but serving for another ${formatDuration(delay)}`);
      this.delayPassed = new Promise((resolve) => systemClock.setTimer(resolve, delay));
      await this.delayPassed;
    }

    // The timer also bounds the requests that Nest waits for as it closes the server.
    this.graceTimer = systemClock.setTimer(() => this.endGrace(), grace);
    this.catalog.tracker.stopRetrying();
    await Promise.all(this.drains.map((drain) => drain(this.graceOver.signal)));
  }

  /** The delay is for a balancer to notice. A script or a test that serves nothing need not wait. */
  private mayHaveBalancer(): boolean {
    const hasProbePort = this.config.settings.management.port !== false;
    return this.server?.listening === true || hasProbePort || this.handlers.hasServed;
  }

  /** Only the calls that run now: under steady traffic there is never a moment with none. */
  private watchCurrentCalls(): () => boolean {
    const { calls } = this.catalog.tracker;
    const current = new Set(calls);
    return () => calls.some((call) => current.has(call));
  }

  private async waitWhile(isRunning: () => boolean): Promise<void> {
    while (!this.graceOver.signal.aborted && isRunning()) await sleep(POLL_MS);
  }

  private endGrace(): void {
    const calls = this.catalog.tracker.calls.length;
    const handlers = this.handlers.count;
    if (calls > 0) this.logger.warn(`shutdown.grace is over: aborting ${calls} unfinished call(s)`);
    if (handlers > 0) this.logger.warn(`shutdown.grace is over: leaving ${handlers} unfinished handler(s)`);

    const reason = new ServiceUnavailableException('The service is shutting down.');
    this.graceOver.abort(reason);
    this.catalog.tracker.abortAll(reason);
  }

  private closeConnections(): void {
    if (this.graceOver.signal.aborted) this.server?.closeAllConnections?.();
    else if (!this.server?.listening) this.server?.closeIdleConnections?.();
  }
}
