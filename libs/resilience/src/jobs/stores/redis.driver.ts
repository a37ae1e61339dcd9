import { RedisClients } from '../../stores/redis/redis-clients.js';
import { refuseEviction } from '../../stores/redis/server-checks.js';
import { redisBackendFactory } from '../bullmq/internals/redis-backend.js';
import { RedisJobs } from '../bullmq/internals/redis-jobs.js';
import { prefixOf, RedisKeys } from '../bullmq/internals/redis-keys.js';
import { RedisMetadata } from '../bullmq/internals/redis-metadata.js';
import { RedisSearch } from '../bullmq/internals/redis-search.js';
import type { DriverOptions, StoreDriver } from './store-driver.js';

/** What it takes to add, claim and finish a job. */
const COMMANDS = [
  ['info', 'time', 'exists', 'del', 'get', 'set', 'incr'],
  ['hget', 'hmget', 'hgetall', 'hset', 'hmset', 'hincrby'],
  ['llen', 'lpush', 'rpush', 'lrange', 'lrem', 'lpos', 'rpoplpush'],
  ['sadd', 'srem', 'smembers'],
  ['zadd', 'zrem', 'zrange', 'zrangebyscore', 'zscore', 'bzpopmin'],
  ['xadd', 'xtrim'],
].flat();

export function redisDriver(options: DriverOptions): StoreDriver {
  const clients = new RedisClients(options);
  const keysOf = (queueName: string): RedisKeys => new RedisKeys(() => clients.client, queueName);

  return {
    schema: undefined,
    createBackend: redisBackendFactory(keysOf),
    metadata: new RedisMetadata(() => clients.client, options.queueName),
    jobs: new RedisJobs(() => clients.client, options.queueName),
    connect: () => clients.connect({ commands: COMMANDS, key: prefixOf(options.queueName) }),
    connectionFor: () => clients.client,
    probe: () => refuseEviction(clients.client).then(() => keysOf(options.queueName).probe()),
    search: new RedisSearch(() => clients.client),
    explain: (error) => clients.explain(error),
    close: async () => clients.close(),
  };
}
