import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { publicReason } from '../config/public-reason.js';
import { TimeLimitExceededError, TimeLimitPolicy } from '../core/index.js';
import { backoff } from '../core/policies/retry/backoff.js';
import { formatDuration } from '../core/time/duration.js';
import type { Shutdown } from '../lifecycle/shutdown.js';
import type { Metrics } from '../metrics/metrics.js';
import type { Round, Target } from './targets.js';
import type { WarmupRegistry } from './warmup.registry.js';

interface PoolState {
  readonly warm: boolean;
  /** Why its last round failed. */
  readonly reason?: string;
}

const BACKOFF = { delay: 200, multiplier: 2, maxDelay: 5000, jitter: '20%' };
/** Node fires a timer of over 24 days at once. */
const LONGEST_PAUSE = 3_600_000;
const DURATION_BUCKETS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];
const NOTHING_TO_WARM =
  'resilience.warmup is on, but no provider is a pool ' +
  '(pg, mysql2, Knex, Drizzle or an initialized TypeORM DataSource). Use WarmupRegistry.add.';

/** Warms every pool in the background, until it is warm or the app stops. It keeps real time, as servers do. */
export class WarmupService {
  readonly pools = new Map<string, PoolState>();
  private readonly logger = new Logger('Warmup');
  private readonly secondsUntilWarm = new Map<string, number>();
  private readonly stopping: AbortSignal;

  constructor(
    private readonly config: LoadedConfig,
    private readonly registry: WarmupRegistry,
    private readonly modules: ModulesContainer,
    private readonly metrics: Metrics,
    shutdown: Shutdown,
  ) {
    this.stopping = AbortSignal.any([shutdown.begun]);
    // Each pool listens, and there may be more than the ten at which Node warns.
    setMaxListeners(0, this.stopping);
  }

  /** Whether readiness may pass. */
  get passed(): boolean {
    const states = [...this.pools.values()];
    if (this.config.settings.warmup.required) return states.every(({ warm }) => warm);
    return states.every(hasFinishedRound);
  }

  async onApplicationBootstrap(): Promise<void> {
    this.registry.isClosed = true;
    const settings = this.config.settings.warmup;
    if (!settings.enabled) return;

    const { findTargets } = await import('./targets.js');
    const targets = findTargets(this.registry.targets, this.modules, settings);
    if (targets.size === 0) throw new Error(NOTHING_TO_WARM);

    this.publishMetrics();
    for (const [name, target] of targets) void this.warm(name, target);
  }

  private publishMetrics(): void {
    const { metrics, pools } = this;
    metrics.gauge(
      'db_warmup_ready',
      'Whether the pool has been warm: 1 or 0.',
      ['pool'],
      () => [...pools].map(([pool, { warm }]) => [{ pool }, Number(warm)]),
      'min',
    );
    metrics.histogram('db_warmup_duration_seconds', 'Time until warm.', ['pool'], DURATION_BUCKETS, () =>
      [...pools.keys()].map((pool) => [{ pool }, distributionOf(this.secondsUntilWarm.get(pool))]),
    );
  }

  private async warm(name: string, { warm, keepAlive }: Target): Promise<void> {
    this.pools.set(name, { warm: false });
    const startedAt = performance.now();
    const isWarm = await this.repeatUntilWarm(name, warm);
    if (!isWarm) return;

    this.pools.set(name, { warm: true });
    this.secondsUntilWarm.set(name, (performance.now() - startedAt) / 1000);
    this.logger.log(`"${name}" is warm.`);
    if (keepAlive) await this.keepAlive(keepAlive.ping, keepAlive.interval);
  }

  /** False if the app stops first. */
  private async repeatUntilWarm(name: string, round: Round): Promise<boolean> {
    for (let retry = 0; !this.stopping.aborted; retry++) {
      try {
        await this.run(round);
        return true;
      } catch (error) {
        if (this.stopping.aborted) return false;
        this.noteFailure(name, reasonFor(error));
      }
      await this.pause(backoff(BACKOFF, retry, Math.random()));
    }
    return false;
  }

  private async keepAlive(ping: Round, interval: number): Promise<void> {
    while (await this.pause(interval)) {
      // The app's own queries report an outage, and readiness must not fail for one.
      await this.run(ping).catch(() => {});
    }
  }

  private run(round: Round): Promise<unknown> {
    const timeLimit = new TimeLimitPolicy({ duration: this.config.settings.warmup.timeout });
    return timeLimit.execute(({ signal }) => round(signal), { signal: this.stopping });
  }

  /** False if the app stops first. The timer does not keep the process alive. */
  private pause(ms: number): Promise<boolean> {
    return sleep(Math.min(ms, LONGEST_PAUSE), true, { signal: this.stopping, ref: false }).catch(() => false);
  }

  /** Logs a new reason, rather than each round. */
  private noteFailure(name: string, reason: string): void {
    if (reason !== this.pools.get(name)?.reason) this.logger.warn(`"${name}" is not warm yet: ${reason}`);
    this.pools.set(name, { warm: false, reason });
  }
}

function hasFinishedRound({ warm, reason }: PoolState): boolean {
  return warm || reason !== undefined;
}

function reasonFor(error: unknown): string {
  if (error instanceof TimeLimitExceededError) return `No answer within ${formatDuration(error.durationMs)}`;
  return publicReason(error);
}

/** A pool becomes warm once, so its histogram has one value at most. */
function distributionOf(seconds: number | undefined): { counts: number[]; sum: number } {
  const bounds = [...DURATION_BUCKETS, Infinity];
  const fitting = bounds.find((bound) => seconds !== undefined && seconds <= bound);
  return { counts: bounds.map((bound) => Number(bound === fitting)), sum: seconds ?? 0 };
}
