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
import type { Labels, Metrics } from '../metrics/metrics.js';
import { findTargets, type Round, type Target } from './targets.js';

const BACKOFF = { delay: 200, multiplier: 2, maxDelay: 5000, jitter: '20%' };
/** Node fires a timer of over 24 days at once. */
const LONGEST_PAUSE = 3_600_000;
const DURATION_BUCKETS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];
const NOTHING_TO_WARM =
  'resilience.warmup is on, but no provider is a pool ' +
  '(pg, mysql2, Knex, Drizzle or an initialized TypeORM DataSource). Use WarmupRegistry.add.';

/** Warms every pool in the background, until it is warm or the app stops. It keeps real time, as servers do. */
export class Warmup {
  /** `reason` is why the last round failed. */
  readonly pools = new Map<string, { warm: boolean; reason?: string }>();
  private readonly logger = new Logger('Warmup');
  private readonly secondsUntilWarm = new Map<string, number>();
  private readonly stopping: AbortSignal;

  constructor(
    private readonly config: LoadedConfig,
    private readonly registry: { targets: Map<string, object> },
    private readonly modules: ModulesContainer,
    metrics: Metrics,
    shutdown: Shutdown,
  ) {
    this.stopping = AbortSignal.any([shutdown.begun]);
    // Each pool listens, and there may be more than the ten at which Node warns.
    setMaxListeners(0, this.stopping);

    const ready = (): [Labels, number][] => [...this.pools].map(([pool, { warm }]) => [{ pool }, Number(warm)]);
    metrics.gauge('db_warmup_ready', 'Whether the pool has been warm: 1 or 0.', ['pool'], ready, 'min');
    metrics.histogram('db_warmup_duration_seconds', 'Time until warm.', ['pool'], DURATION_BUCKETS, () =>
      [...this.pools.keys()].map((pool) => [{ pool }, distributionOf(this.secondsUntilWarm.get(pool))]),
    );
  }

  /** Whether readiness may pass. Unless it is required, a round that failed is enough. */
  get passed(): boolean {
    const { required } = this.config.settings.warmup;
    return [...this.pools.values()].every(({ warm, reason }) => warm || (!required && reason !== undefined));
  }

  onApplicationBootstrap(): void {
    const targets = findTargets(this.registry.targets, this.modules, this.config.settings.warmup);
    if (targets.size === 0) throw new Error(NOTHING_TO_WARM);
    for (const [name, target] of targets) void this.warm(name, target);
  }

  private async warm(name: string, { warm, keepAlive }: Target): Promise<void> {
    this.pools.set(name, { warm: false });
    const startedAt = performance.now();
    for (let retry = 0; ; retry++) {
      const reason = await this.whyFails(warm);
      if (this.stopping.aborted) return;
      if (reason === undefined) break;

      if (reason !== this.pools.get(name)?.reason) this.logger.warn(`"${name}" is not warm yet: ${reason}`);
      this.pools.set(name, { warm: false, reason });
      await this.pause(backoff(BACKOFF, retry, Math.random()));
    }

    this.pools.set(name, { warm: true });
    this.secondsUntilWarm.set(name, (performance.now() - startedAt) / 1000);
    this.logger.log(`"${name}" is warm.`);
    // A ping's failure is dropped: the app's own queries report an outage, and readiness must not fail for one.
    while (keepAlive && (await this.pause(keepAlive.interval))) await this.whyFails(keepAlive.ping);
  }

  /** Runs the round, unless the app has stopped. Undefined if it succeeds. */
  private async whyFails(round: Round): Promise<string | undefined> {
    const timeLimit = new TimeLimitPolicy({ duration: this.config.settings.warmup.timeout });
    try {
      await timeLimit.alone.run(({ signal }) => round(signal), { signal: this.stopping });
      return undefined;
    } catch (error) {
      if (error instanceof TimeLimitExceededError) return `No answer within ${formatDuration(error.durationMs)}`;
      return publicReason(error);
    }
  }

  /** False if the app stops first. The timer does not keep the process alive. */
  private pause(ms: number): Promise<boolean> {
    return sleep(Math.min(ms, LONGEST_PAUSE), true, { signal: this.stopping, ref: false }).catch(() => false);
  }
}

/** A pool becomes warm once, so its histogram has one value at most. */
function distributionOf(seconds: number | undefined): { counts: number[]; sum: number } {
  const bounds = [...DURATION_BUCKETS, Infinity];
  const fitting = bounds.find((bound) => seconds !== undefined && seconds <= bound);
  return { counts: bounds.map((bound) => Number(bound === fitting)), sum: seconds ?? 0 };
}
