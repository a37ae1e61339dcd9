import type { Redis } from 'ioredis';
import { redisBackendFactory } from '../../bullmq/internals/redis-backend.js';
import { RedisKeys } from '../../bullmq/internals/redis-keys.js';
import { StoreSetupError } from '../misconfiguration.js';
import type { DriverOptions, StoreDriver } from '../store-driver.js';
import { clientOptions } from './client-options.js';
import { RedisClients } from './redis-clients.js';

/** What ioredis says of any command while it has no connection. */
const NOT_CONNECTED = /^Stream isn't writeable|^Reached the max retries per request/;

export function redisDriver(options: DriverOptions): StoreDriver {
  const clients = new RedisClients(clientOptions(options.url, options.connection));
  let client: Redis;
  const keys = new RedisKeys(() => client, options.queueName);

  async function connect(): Promise<Redis> {
    client = await clients.connect();
    await refuseCluster(client);
    return client;
  }

  function explain(error: unknown): unknown {
    if (!NOT_CONNECTED.test((error as Error | undefined)?.message ?? '')) return error;
    return clients.lastError ?? Object.assign(new Error('Redis closed the connection'), { code: 'ECONNRESET' });
  }

  return {
    schema: undefined,
    createBackend: redisBackendFactory(keys),
    connect,
    probe: () => keys.probe(),
    readBacklog: () => keys.readBacklog(),
    explain,
    close: async () => clients.close(),
  };
}

/** A cluster's own errors vary with the key, and some look like an outage. */
async function refuseCluster(client: Redis): Promise<void> {
  // The user may lack the right to ask.
  const info = await client.info('cluster').catch(() => '');
  if (info.includes('cluster_enabled:1')) {
    throw new StoreSetupError('Redis Cluster is not supported. Use a single primary, with or without Sentinel.');
  }
}
