import type { Redis } from 'ioredis';
import { RedisClients } from '../../stores/redis/redis-clients.js';
import { refuseEviction } from '../../stores/redis/server-checks.js';
import { redisJobs } from '../bullmq/internals/redis-jobs.js';
import { prefixOf, PROBE, redisMetadata, runScript } from '../bullmq/internals/redis-metadata.js';
import { RedisQueues } from '../bullmq/internals/redis-queues.js';
import { redisSearch } from '../bullmq/internals/redis-search.js';
import type { DriverOptions, StoreDriver } from './store-driver.js';

/** What it takes to add, claim and finish a job. */
const COMMANDS = [
  ['info', 'time', 'exists', 'del', 'get', 'set', 'incr'],
  ['hget', 'hmget', 'hgetall', 'hvals', 'hset', 'hsetnx', 'hmset', 'hincrby'],
  ['llen', 'lpush', 'rpush', 'lrange', 'lrem', 'lpos', 'rpoplpush'],
  ['sadd', 'srem', 'smembers'],
  ['zadd', 'zrem', 'zrange', 'zrangebyscore', 'zscore', 'bzpopmin'],
  ['xadd', 'xtrim'],
].flat();

export function redisDriver(options: DriverOptions): StoreDriver {
  const clients = new RedisClients(options);
  const client = (): Redis => clients.client;
  const queues = new RedisQueues(client, options);
  const prefix = prefixOf(options.queueName);

  return {
    jobs: redisJobs(client, options.queueName),
    queues,
    search: redisSearch(client),
    metadata: redisMetadata(client, options.queueName),
    connect: () => clients.connect({ commands: COMMANDS, key: prefix }).then(() => queues.open()),
    probe: () => refuseEviction(client()).then(() => runScript(client(), PROBE, prefix)),
    listen: (...args) => queues.listen(...args),
    explain: (error) => clients.explain(error),
    close: () => clients.close(),
  };
}
