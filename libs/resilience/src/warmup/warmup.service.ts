import type { ModulesContainer } from '@nestjs/core';
import type { Metrics } from '../metrics/metrics.js';
import { findPools, type NamedPool } from './find-pools.js';
import { planRounds, type WarmupSettings } from './plan-rounds.js';
import { WarmupTask } from './warmup-task.js';
import type { WarmupRegistry } from './warmup.registry.js';

const DURATION_BUCKETS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

/** Warms every pool in the background, from the app's start until it is warm or the app stops. */
export class WarmupService {
  tasks: readonly WarmupTask[] = [];

  constructor(
    private readonly settings: WarmupSettings,
    private readonly registry: WarmupRegistry,
    private readonly modules: ModulesContainer,
    private readonly metrics: Metrics,
  ) {}

  get passed(): boolean {
    const { enabled, required } = this.settings;
    const passes = (task: WarmupTask): boolean => task.warm || (!required && task.failure !== undefined);
    return !enabled || (this.tasks.length > 0 && this.tasks.every(passes));
  }

  onApplicationBootstrap(): void {
    const registered = this.registry.close();
    if (!this.settings.enabled) return;
    const rounds = planRounds(registered, this.providedPools(), this.settings);
    if (rounds.size === 0) {
      throw new Error(
        'resilience.warmup is on, but no provider is a pool (pg, mysql2, Knex, Drizzle or an initialized TypeORM DataSource). ' +
          'Pass yours to WarmupRegistry.add(name, pool), or set resilience.warmup.enabled to false.',
      );
    }
    this.tasks = [...rounds].map(([name, round]) => new WarmupTask(name, round, this.settings.timeout));
    this.metrics.gauge('db_warmup_ready', 'Whether the pool has been warmed: 1 or 0.', ['pool'], () =>
      this.tasks.map(({ name, warm }) => [{ pool: name }, Number(warm)]),
    );
    const help = 'Time from the start of warmup until the pool was warm.';
    const duration = this.metrics.histogram('db_warmup_duration_seconds', help, ['pool'], DURATION_BUCKETS);
    for (const task of this.tasks) {
      duration.zero({ pool: task.name });
      void task.run((seconds) => duration.observe({ pool: task.name }, seconds));
    }
  }

  onModuleDestroy(): void {
    for (const task of this.tasks) task.stop();
  }

  private providedPools(): NamedPool[] {
    const pools: NamedPool[] = [];
    for (const { providers } of this.modules.values()) {
      for (const [token, { instance }] of providers) pools.push(...findPools(nameOf(token), instance));
    }
    return pools;
  }
}

function nameOf(token: unknown): string {
  if (typeof token === 'symbol') return token.description ?? 'pool';
  return typeof token === 'function' ? token.name : String(token);
}
