import type { Redis } from 'ioredis';
import { StoreSetupError } from './misconfiguration.js';

/** A cluster's own errors vary with the key, and some look like an outage. */
export async function refuseCluster(client: Redis): Promise<void> {
  // The user may lack the right to ask.
  const info = await client.info('cluster').catch(() => '');
  if (info.includes('cluster_enabled:1')) {
    throw new StoreSetupError('Redis Cluster is not supported. Use a single primary, with or without Sentinel.');
  }
}
