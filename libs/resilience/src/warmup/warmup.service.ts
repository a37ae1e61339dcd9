import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { TimeLimitExceededError, TimeLimitPolicy } from '../core/index.js';
import { backoff } from '../core/policies/retry/backoff.js';
import { formatDuration } from '../core/time/duration.js';
import type { Metrics } from '../metrics/metrics.js';
import { fillPool } from './fill-pool.js';
import { findPools, type NamedPool } from './find-pools.js';
import { publicReason } from '../config/public-reason.js';
import type { WarmupRegistry } from './warmup.registry.js';

type Round = (signal: AbortSignal) => PromiseLike<unknown>;

const DEFAULT_CONNECTIONS = 5;
const BACKOFF = { delay: 200, multiplier: 2, maxDelay: 5000, jitter: '20%' };
const BUCKETS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];
const logger = new Logger('Warmup');

/** Warms every pool in the background, until it is warm or the app stops. It keeps real time, as servers do. */
export class WarmupService {
  /** Each target's state, with why its last round failed. */
  readonly pools = new Map<string, { warm: boolean; reason?: string }>();
  private readonly stopping = new AbortController();

  constructor(
    private readonly config: LoadedConfig,
    private readonly registry: WarmupRegistry,
    private readonly modules: ModulesContainer,
    private readonly metrics: Metrics,
  ) {}

  get passed(): boolean {
    const { required } = this.config.settings.warmup;
    return [...this.pools.values()].every(({ warm, reason }) => warm || (!required && reason !== undefined));
  }

  onApplicationBootstrap(): void {
    this.registry.closed = true;
    if (!this.config.settings.warmup.enabled) return;
    const rounds = this.planRounds();
    if (rounds.size === 0) {
      const kinds = 'pg, mysql2, Knex, Drizzle or an initialized TypeORM DataSource';
      throw new Error(`resilience.warmup is on, but no provider is a pool (${kinds}). Use WarmupRegistry.add.`);
    }
    this.metrics.gauge(
      'db_warmup_ready',
      'Whether the pool has been warm: 1 or 0.',
      ['pool'],
      () => [...this.pools].map(([pool, { warm }]) => [{ pool }, Number(warm)]),
      'min',
    );
    const duration = this.metrics.histogram('db_warmup_duration_seconds', 'Time until warm.', ['pool'], BUCKETS);
    setMaxListeners(0, this.stopping.signal);
    for (const [pool, round] of rounds) {
      duration.zero({ pool });
      void this.warm(pool, round, (seconds) => duration.observe({ pool }, seconds));
    }
  }

  onModuleDestroy(): void {
    this.stopping.abort();
  }

  /** A pool that is reached twice keeps its first name, which is the registered one. */
  private planRounds(): Map<string, Round> {
    const { connections, query } = this.config.settings.warmup;
    const rounds = new Map<string, Round>();
    const pools: NamedPool[] = [];
    for (const [name, target] of this.registry.targets) {
      const found = findPools(name, target);
      if (found.length === 0) rounds.set(name, plainRound(name, target, query));
      pools.push(...found);
    }
    for (const { providers } of this.modules.values()) {
      for (const [token, { instance }] of providers) pools.push(...findPools(nameOf(token), instance));
    }
    const seen = new Set<object>();
    for (const [given, pool] of pools) {
      if (seen.has(pool.source)) continue;
      seen.add(pool.source);
      let name = given;
      for (let count = 2; rounds.has(name); count++) name = `${given}-${count}`;
      const wanted = Math.min(connections ?? (pool.min || DEFAULT_CONNECTIONS), pool.max);
      const [kept, option] = pool.keeps;
      if (kept < wanted) logger.warn(`"${name}" will drop its warm connections. Set its ${option} to ${wanted}.`);
      rounds.set(name, (signal) => fillPool(pool, wanted, query, signal));
    }
    return rounds;
  }

  private async warm(name: string, round: Round, onWarm: (seconds: number) => void): Promise<void> {
    const { signal } = this.stopping;
    const duration = this.config.settings.warmup.timeout;
    const limit = new TimeLimitPolicy({ duration });
    const startedAt = performance.now();
    this.pools.set(name, { warm: false });
    for (let retry = 0; !signal.aborted; retry++) {
      try {
        await limit.execute((attempt) => round(attempt.signal), { signal });
        this.pools.set(name, { warm: true });
        logger.log(`"${name}" is warm.`);
        return onWarm((performance.now() - startedAt) / 1000);
      } catch (error) {
        if (signal.aborted) return;
        const expired = error instanceof TimeLimitExceededError;
        const reason = expired ? `No answer within ${formatDuration(error.durationMs)}` : publicReason(error);
        if (reason !== this.pools.get(name)?.reason) logger.warn(`"${name}" is not warm yet: ${reason}`);
        this.pools.set(name, { warm: false, reason });
      }
      await sleep(backoff(BACKOFF, retry, Math.random()), undefined, { signal, ref: false }).catch(() => {});
    }
  }
}

function plainRound(name: string, target: { query?(sql: string): PromiseLike<unknown> }, sql: string): Round {
  if (typeof target === 'function') return target as Round;
  if (typeof target?.query === 'function') return () => target.query!(sql);
  const kinds = 'a pool, a connection with query(sql), or an async function';
  throw new TypeError(`WarmupRegistry.add("${name}") takes ${kinds}. For Prisma or Kysely, add the pool inside it.`);
}

function nameOf(token: string | symbol | { name: string }): string {
  if (typeof token === 'symbol') return token.description ?? 'pool';
  // The class that pg exports as `Pool` is named `BoundPool`.
  return typeof token === 'string' ? token : token.name.replace(/^BoundPool$/, 'Pool');
}
