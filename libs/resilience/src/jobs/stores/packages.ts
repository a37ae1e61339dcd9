import type * as PglitePackage from '@electric-sql/pglite';
import type * as BullmqPackage from 'bullmq';
import type { Redis } from 'ioredis';
import type PgPackage from 'pg';
import { loadOptionalPeer } from '../../nest/optional-peer.js';

// The only file that loads the stores' packages. All others import their types, and are handed the values.

export type Bullmq = typeof BullmqPackage;
export type PostgresPackages = { bullmq: Bullmq; pg: typeof PgPackage };
export type RedisPackages = { bullmq: Bullmq; Redis: typeof Redis };
export type EmbeddedPackages = { bullmq: Bullmq; PGlite: typeof PglitePackage.PGlite };

const FEATURE = 'resilience.jobs';

export function loadPostgresPackages(): Promise<PostgresPackages> {
  return loadOptionalPeer(FEATURE, 'bullmq pg', async () => ({
    bullmq: await import('bullmq'),
    pg: (await import('pg')).default,
  }));
}

export function loadRedisPackages(): Promise<RedisPackages> {
  return loadOptionalPeer(FEATURE, 'bullmq ioredis', async () => ({
    bullmq: await import('bullmq'),
    Redis: (await import('ioredis')).Redis,
  }));
}

export function loadEmbeddedPackages(): Promise<EmbeddedPackages> {
  return loadOptionalPeer(FEATURE, 'bullmq @electric-sql/pglite', async () => ({
    bullmq: await import('bullmq'),
    PGlite: (await import('@electric-sql/pglite')).PGlite,
  }));
}
