import type { Redis } from 'ioredis';
import { refuseCluster, refuseEviction, requireRights } from '../../stores/redis/server-checks.js';
import { clientOptions } from '../../stores/redis/client-options.js';
import { redisBackendFactory } from '../bullmq/internals/redis-backend.js';
import { RedisJobs } from '../bullmq/internals/redis-jobs.js';
import { prefixOf, RedisKeys } from '../bullmq/internals/redis-keys.js';
import { RedisMetadata } from '../bullmq/internals/redis-metadata.js';
import { RedisSearch } from '../bullmq/internals/redis-search.js';
import type { DriverOptions, StoreDriver } from './store-driver.js';
import { RedisClients } from '../../stores/redis/redis-clients.js';

/** What it takes to add, claim and finish a job. */
const COMMANDS = [
  ['info', 'time', 'exists', 'del', 'get', 'set', 'incr'],
  ['hget', 'hmget', 'hgetall', 'hset', 'hmset', 'hincrby'],
  ['llen', 'lpush', 'rpush', 'lrange', 'lrem', 'lpos', 'rpoplpush'],
  ['sadd', 'srem', 'smembers'],
  ['zadd', 'zrem', 'zrange', 'zrangebyscore', 'zscore', 'bzpopmin'],
  ['xadd', 'xtrim'],
].flat();

/** What ioredis says of any command while it has no connection. */
const NOT_CONNECTED = /^Stream isn't writeable|^Reached the max retries per request/;

export function redisDriver(options: DriverOptions): StoreDriver {
  const clients = new RedisClients(clientOptions(options.url, options.connection));
  let client: Redis;
  const keysOf = (queueName: string): RedisKeys => new RedisKeys(() => client, queueName);

  async function connect(): Promise<void> {
    client = await clients.connect();
    await refuseCluster(client);
    await requireRights(client, COMMANDS, prefixOf(options.queueName));
    await refuseEviction(client);
  }

  function explain(error: unknown): unknown {
    if (!NOT_CONNECTED.test((error as Error | undefined)?.message ?? '')) return error;
    return clients.lastError ?? Object.assign(new Error('Redis closed the connection'), { code: 'ECONNRESET' });
  }

  return {
    schema: undefined,
    createBackend: redisBackendFactory(keysOf),
    metadata: new RedisMetadata(() => client, options.queueName),
    jobs: new RedisJobs(() => client, options.queueName),
    connect,
    connectionFor: () => client,
    probe: () => refuseEviction(client).then(() => keysOf(options.queueName).probe()),
    search: new RedisSearch(() => client),
    explain,
    close: async () => clients.close(),
  };
}
