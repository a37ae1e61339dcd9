import { Logger } from '@nestjs/common';
import type { ResilienceSettings } from '../config/index.js';
import { fillPool } from './fill-pool.js';
import { findPools, type NamedPool } from './find-pools.js';
import type { Pool } from './pool.js';
import type { Round } from './warmup-task.js';
import type { WarmupTarget } from './warmup.registry.js';

export type WarmupSettings = ResilienceSettings['warmup'];

const DEFAULT_CONNECTIONS = 5;

/** One round for each target, by name. A pool that is reached twice keeps the first name, the registered one. */
export function planRounds(
  registered: ReadonlyMap<string, WarmupTarget>,
  provided: NamedPool[],
  settings: WarmupSettings,
): Map<string, Round> {
  const rounds = new Map<string, Round>();
  const pools: NamedPool[] = [];
  for (const [name, target] of registered) {
    const found = findPools(name, target);
    if (found.length === 0) rounds.set(name, plainRound(name, target, settings.query));
    pools.push(...found);
  }
  const seen = new Set<object>();
  for (const [name, pool] of [...pools, ...provided]) {
    if (seen.has(pool.source)) continue;
    seen.add(pool.source);
    let unique = name;
    for (let count = 2; rounds.has(unique); count++) unique = `${name}-${count}`;
    rounds.set(unique, poolRound(unique, pool, settings));
  }
  return rounds;
}

function plainRound(name: string, target: WarmupTarget, sql: string): Round {
  if (typeof target === 'function') return target as Round;
  const connection = target as { query?(sql: string): PromiseLike<unknown> } | undefined;
  if (typeof connection?.query === 'function') return () => connection.query!(sql);
  throw new TypeError(
    `WarmupRegistry.add("${name}") takes a pool, a connection with query(sql), or an async function. For Prisma or Kysely, add the pool that you gave to it.`,
  );
}

function poolRound(name: string, pool: Pool, { connections, query }: WarmupSettings): Round {
  const wanted = Math.min(connections ?? (pool.min || DEFAULT_CONNECTIONS), pool.max);
  const { count, option } = pool.keeps;
  if (count < wanted) {
    new Logger('Warmup').warn(
      `"${name}" keeps ${count} idle connections, so it will drop those that warmup opens. Set its ${option} to ${wanted}.`,
    );
  }
  return (signal) => fillPool(pool, wanted, query, signal);
}
