import type { Redis } from 'ioredis';
import { refuseCluster, refuseEviction, requireRights } from '../../stores/redis/server-checks.js';

/** What it takes to add, claim and finish a job. */
const COMMANDS = [
  ['info', 'time', 'exists', 'del', 'get', 'set', 'incr'],
  ['hget', 'hmget', 'hgetall', 'hset', 'hmset', 'hincrby'],
  ['llen', 'lpush', 'rpush', 'lrange', 'lrem', 'rpoplpush'],
  ['sadd', 'srem', 'smembers'],
  ['zadd', 'zrem', 'zrange', 'zrangebyscore', 'bzpopmin'],
  ['xadd', 'xtrim'],
].flat();

/** Resolves if this user can keep jobs on this server, under keys that begin with `prefix`. */
export async function checkRedisSetup(client: Redis, prefix: string): Promise<void> {
  await refuseCluster(client);
  await requireRights(client, COMMANDS, prefix);
  await refuseEviction(client);
}
