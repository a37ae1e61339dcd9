import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { publicReason } from '../config/public-reason.js';
import { TimeLimitExceededError, TimeLimitPolicy } from '../core/index.js';
import { backoff } from '../core/policies/retry/backoff.js';
import { formatDuration } from '../core/time/duration.js';
import type { Histogram, Metrics } from '../metrics/metrics.js';
import { planRounds, type Round } from './plan-rounds.js';
import type { WarmupRegistry } from './warmup.registry.js';

interface PoolState {
  readonly warm: boolean;
  /** Why its last round failed. */
  readonly reason?: string;
}

const BACKOFF = { delay: 200, multiplier: 2, maxDelay: 5000, jitter: '20%' };
const DURATION_BUCKETS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];
const NOTHING_TO_WARM =
  'resilience.warmup is on, but no provider is a pool ' +
  '(pg, mysql2, Knex, Drizzle or an initialized TypeORM DataSource). Use WarmupRegistry.add.';

/** Warms every pool in the background, until it is warm or the app stops. It keeps real time, as servers do. */
export class WarmupService {
  readonly pools = new Map<string, PoolState>();
  private readonly logger = new Logger('Warmup');
  private readonly stopping = new AbortController();

  constructor(
    private readonly config: LoadedConfig,
    private readonly registry: WarmupRegistry,
    private readonly modules: ModulesContainer,
    private readonly metrics: Metrics,
  ) {
    // Each pool listens, and there may be more than the ten at which Node warns.
    setMaxListeners(0, this.stopping.signal);
  }

  /** Whether readiness may pass. */
  get passed(): boolean {
    const states = [...this.pools.values()];
    if (this.config.settings.warmup.required) return states.every(({ warm }) => warm);
    return states.every(hasFinishedRound);
  }

  onApplicationBootstrap(): void {
    this.registry.isClosed = true;
    const settings = this.config.settings.warmup;
    if (!settings.enabled) return;

    const rounds = planRounds(this.registry.targets, this.modules, settings);
    if (rounds.size === 0) throw new Error(NOTHING_TO_WARM);

    const durations = this.publishMetrics();
    for (const [name, round] of rounds) void this.warm(name, round, durations);
  }

  onModuleDestroy(): void {
    this.stopping.abort();
  }

  private publishMetrics(): Histogram {
    const readWarm = (): [{ pool: string }, number][] =>
      [...this.pools].map(([pool, { warm }]) => [{ pool }, warm ? 1 : 0]);
    this.metrics.gauge('db_warmup_ready', 'Whether the pool has been warm: 1 or 0.', ['pool'], readWarm, 'min');
    return this.metrics.histogram('db_warmup_duration_seconds', 'Time until warm.', ['pool'], DURATION_BUCKETS);
  }

  private async warm(name: string, round: Round, durations: Histogram): Promise<void> {
    this.pools.set(name, { warm: false });
    durations.zero({ pool: name });
    const startedAt = performance.now();

    const isWarm = await this.repeatUntilWarm(name, round);
    if (!isWarm) return;

    this.pools.set(name, { warm: true });
    durations.observe({ pool: name }, (performance.now() - startedAt) / 1000);
    this.logger.log(`"${name}" is warm.`);
  }

  /** False if the app stops first. */
  private async repeatUntilWarm(name: string, round: Round): Promise<boolean> {
    const { signal } = this.stopping;
    const timeLimit = new TimeLimitPolicy({ duration: this.config.settings.warmup.timeout });
    for (let retry = 0; !signal.aborted; retry++) {
      try {
        await timeLimit.execute((attempt) => round(attempt.signal), { signal });
        return true;
      } catch (error) {
        if (signal.aborted) return false;
        this.noteFailure(name, reasonFor(error));
      }
      await sleepUnlessAborted(backoff(BACKOFF, retry, Math.random()), signal);
    }
    return false;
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

/** The timer does not keep the process alive. */
function sleepUnlessAborted(ms: number, signal: AbortSignal): Promise<void> {
  return sleep(ms, undefined, { signal, ref: false }).catch(() => {});
}
