import { setTimeout as sleep } from 'node:timers/promises';
import { Logger, ServiceUnavailableException } from '@nestjs/common';
import type { HttpAdapterHost } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import type { CallTracker } from '../core/engine/call-tracker.js';
import { systemClock, type Timer } from '../core/time/clock.js';
import { formatDuration } from '../core/time/duration.js';
import type { ResilienceEvents } from '../events/resilience-events.js';
import { skipBeforeClose } from '../nest/internals/hook-order.js';
import { Connections } from './connections.js';

type Drain = (graceOver: AbortSignal) => Promise<void>;

const POLL_MS = 50;

/** One app's message handlers and GraphQL resolvers that are running, so that its shutdown can wait for them. */
export class RunningHandlers {
  readonly runs = new Set<object>();
  /** Whether any handler has run, which shows that something sends this app traffic. */
  hasServed = false;

  /** Notes that a handler has begun. Returns the function to call when it has ended. */
  begin(): () => void {
    const run = {};
    this.hasServed = true;
    this.runs.add(run);
    return () => void this.runs.delete(run);
  }
}

/**
 * The order of a shutdown: readiness fails, the delay passes, new work is refused, and running work gets its grace.
 * Only then do the app's hooks run.
 */
export class Shutdown {
  private readonly beginning = new AbortController();
  /** Aborts as the delay begins. */
  readonly begun: AbortSignal = this.beginning.signal;
  readonly handlers = new RunningHandlers();
  /** True from the end of the delay. */
  isRefusing = false;
  /** These run after every hook of the app's. */
  readonly lastSteps: (() => Promise<void>)[] = [];

  private readonly logger = new Logger('Resilience');
  private readonly drains: Drain[] = [];
  private readonly graceOver = new AbortController();
  private draining: Promise<void> | undefined;
  private hasPassedOneEnd = false;
  private connections: Connections | undefined;
  private graceTimer: Timer | undefined;
  private connectionSweep: NodeJS.Timeout | undefined;

  constructor(
    private readonly config: LoadedConfig,
    private readonly catalog: { tracker: CallTracker },
    private readonly adapterHost: HttpAdapterHost,
    private readonly events: ResilienceEvents,
  ) {}

  /** `drain` starts once the delay has passed, and must end soon after its signal aborts. */
  onDrain(drain: Drain): void {
    this.drains.push(drain);
  }

  onModuleInit(): void {
    const { httpAdapter } = this.adapterHost;
    if (!httpAdapter) return;
    this.connections = new Connections(httpAdapter.getHttpServer() ?? {});
    if (this.config.settings.shutdown.delay > 0) skipBeforeClose(httpAdapter);
  }

  /** Resolves when the app's own shutdown hooks may run. */
  drain(): Promise<void> {
    // Before Nest 12, a second `close()` runs the hooks again, and must wait for the first one's work too.
    return (this.draining ??= this.drainOnce());
  }

  private async drainOnce(): Promise<void> {
    this.beginning.abort();
    this.connections?.endKeepAlive();
    await this.serveForDelay();

    this.beginGrace();
    const logFailure = (error: Error): void => this.logger.error('A drain failed', error.stack);
    const current = this.awaitCurrentWork();
    await Promise.all([current, ...this.drains.map((drain) => drain(this.graceOver.signal).catch(logFailure))]);
    // What has just ended may have led to more, and an event is never refused.
    await this.awaitCurrentWork();
    // A reply is written just after its handler ends, and most transports drop it as they close.
    if (this.handlers.hasServed) await sleep(POLL_MS);
  }

  /** Called before the app's `onApplicationShutdown` hooks, and again after them. */
  async passEndOfHooks(): Promise<void> {
    // Messages come until Nest has closed the servers.
    await this.awaitCurrentWork();
    if (this.hasPassedOneEnd) for (const step of this.lastSteps) await step();
    this.hasPassedOneEnd = true;
  }

  /** Only for the handlers and calls that run now: under a steady flow of events there is never a moment with none. */
  private async awaitCurrentWork(): Promise<void> {
    const running = (): object[] => [...this.handlers.runs, ...this.catalog.tracker.calls];
    const current = new Set(running());
    await this.waitWhile(() => running().some((work) => current.has(work)));
  }

  /** Gives up when the grace is over. */
  async waitWhile(isRunning: () => boolean): Promise<void> {
    while (!this.graceOver.signal.aborted && isRunning()) await sleep(POLL_MS);
  }

  /** Nest closes the servers next. */
  beforeApplicationShutdown(): void {
    this.connectionSweep ??= setInterval(() => this.connections?.sweep(this.graceOver.signal), POLL_MS).unref();
  }

  onApplicationShutdown(): void {
    this.graceTimer?.cancel();
    clearInterval(this.connectionSweep);
    // So that closing the app a second time waits for nothing.
    this.graceOver.abort();
  }

  private async serveForDelay(): Promise<void> {
    const { delay } = this.config.settings.shutdown;
    if (delay === 0 || !this.mayHaveBalancer()) return;
    this.logger.log(`Shutting down: not ready, but serving for another ${formatDuration(delay)}`);
    await new Promise<void>((resolve) => systemClock.setTimer(resolve, delay));
  }

  /** The delay is for a balancer to notice. A script or a test that serves nothing need not wait. */
  private mayHaveBalancer(): boolean {
    const hasProbePort = this.config.settings.management.port !== false;
    return this.connections?.isListening === true || hasProbePort || this.handlers.hasServed;
  }

  private beginGrace(): void {
    this.isRefusing = true;
    // The timer also bounds the connections that Nest waits for as it closes the server.
    this.graceTimer = systemClock.setTimer(() => this.endGrace(), this.config.settings.shutdown.grace);
    this.connections?.closeSessions();
    this.catalog.tracker.stopRetrying();
    this.events.publish({ type: 'shutdown' });
  }

  private endGrace(): void {
    const calls = this.catalog.tracker.calls.length;
    const handlers = this.handlers.runs.size;
    if (calls > 0) this.logger.warn(`shutdown.grace is over: aborting ${calls} unfinished call(s)`);
    if (handlers > 0) this.logger.warn(`shutdown.grace is over: leaving ${handlers} unfinished handler(s)`);

    const reason = new ServiceUnavailableException('The service is shutting down.');
    this.graceOver.abort(reason);
    this.catalog.tracker.abortAll(reason);
  }
}
