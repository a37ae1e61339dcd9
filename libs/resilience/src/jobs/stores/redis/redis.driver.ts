import type { Redis } from 'ioredis';
import { refuseCluster } from '../../../stores/redis-cluster.js';
import { clientOptions } from '../../../stores/redis-options.js';
import { redisBackendFactory } from '../../bullmq/internals/redis-backend.js';
import { RedisKeys } from '../../bullmq/internals/redis-keys.js';
import type { DriverOptions, StoreDriver } from '../store-driver.js';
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
