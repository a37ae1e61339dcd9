import { DiscoveryService, type ModulesContainer } from '@nestjs/core';
import type { ResilienceSettings } from '../config/resilience.schema.js';
import { findPools, type NamedPool } from './internals/find-pools.js';
import { fillPool, type Pool } from './pool.js';

/** One try at warming a target. */
export type Round = (signal: AbortSignal) => PromiseLike<unknown>;

export interface Target {
  readonly warm: Round;
  /** For a pool that would close its warm connections once they are idle. */
  readonly keepAlive?: { readonly interval: number; readonly ping: Round };
}

type Settings = ResilienceSettings['warmup'];
type Queryable = { query?(sql: string): PromiseLike<unknown> };

const DEFAULT_CONNECTIONS = 5;
/** A pool with a shorter idle timeout is meant to keep nothing open. */
const SHORTEST_IDLE_TIMEOUT = 1000;

/** What to warm, by name: the targets of `WarmupRegistry`, and the pools among the app's providers. */
export function findTargets(
  registered: Map<string, object>,
  modules: ModulesContainer,
  settings: Settings,
): Map<string, Target> {
  const targets = new Map<string, Target>();
  const pools: NamedPool[] = [];
  for (const [name, target] of registered) {
    const found = findPools(name, target);
    if (found.length === 0) targets.set(name, { warm: plainRound(name, target, settings.query) });
    pools.push(...found);
  }
  const providers = new DiscoveryService(modules).getProviders();
  pools.push(...providers.flatMap(({ token, instance }) => findPools(nameOf(token), instance)));

  // A pool that is reached twice keeps its first name, which is the registered one.
  const seen = new Set<object>();
  for (const [name, pool] of pools) {
    if (!seen.has(pool.source)) targets.set(firstFreeName(name, targets), poolTarget(pool, settings));
    seen.add(pool.source);
  }
  return targets;
}

function nameOf(token: string | symbol | { name: string }): string {
  if (typeof token === 'string') return token;
  if (typeof token === 'symbol') return token.description ?? 'pool';
  // The class that pg exports as `Pool` is named `BoundPool`.
  return token.name === 'BoundPool' ? 'Pool' : token.name;
}

/** `orders`, then `orders-2`, and so on. */
function firstFreeName(wanted: string, taken: Map<string, unknown>): string {
  let name = wanted;
  for (let suffix = 2; taken.has(name); suffix++) name = `${wanted}-${suffix}`;
  return name;
}

function poolTarget(pool: Pool, { connections, query }: Settings): Target {
  const asked = connections ?? (pool.min || DEFAULT_CONNECTIONS);
  const wanted = Math.min(asked, pool.max, pool.maxIdle ?? Infinity);
  const warm: Round = (signal) => fillPool(pool, wanted, query, signal);
  const { idleTimeout } = pool;
  if (wanted <= pool.min || idleTimeout === Infinity || idleTimeout < SHORTEST_IDLE_TIMEOUT) return { warm };

  const ping: Round = async (signal) => {
    const idle = wanted - pool.countBusy();
    // Not the app's own query, which may be costly or have an effect.
    if (idle > 0) await fillPool(pool, idle, 'SELECT 1', signal);
  };
  return { warm, keepAlive: { interval: idleTimeout / 3, ping } };
}

/** For a registered target that is no pool. */
function plainRound(name: string, target: Queryable, sql: string): Round {
  if (typeof target === 'function') return target as Round;
  if (typeof target?.query === 'function') return () => target.query!(sql);
  throw new TypeError(
    `WarmupRegistry.add("${name}") takes a pool, a connection with query(sql), or an async function. ` +
      'For Prisma or Kysely, add the pool inside it.',
  );
}
