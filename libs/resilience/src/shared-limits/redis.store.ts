import { once } from 'node:events';
import type { Redis } from 'ioredis';
import type { TokenGrant, TokenRequest } from '../core/engine/shared-tokens.js';
import { requirePackage } from '../packages/optional-packages.js';
import { refuseCluster } from '../stores/redis/server-checks.js';
import { clientOptions } from '../stores/redis/client-options.js';
import { FORGET_AFTER_MS, type LimitStore, type LimitStoreOptions, type RollCall } from './limit-store.js';

// Redis would cut the fraction off a number in a reply, so times go back as text.
const NOW = `
  local time = redis.call('TIME')
  local now = time[1] * 1000 + time[2] / 1000
  local function text(number) return string.format('%.4f', number) end`;

const RESERVE = `${NOW}
  local wanted, interval, tolerance = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
  local earliest, latest, turn = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
  local first = math.max((tonumber(redis.call('GET', KEYS[1])) or 0) - now, earliest)
  local last = math.min(math.max(first, 0) + turn, latest)
  local count = math.max(math.min(wanted, math.floor((last - first) / interval + 1e-6) + 1), 0)
  local untilNext = first + count * interval
  redis.call('SET', KEYS[1], text(now + untilNext), 'PX', math.ceil(untilNext + tolerance) + 1000)
  return { text(first), count }`;

const CHECK_IN = `${NOW}
  redis.call('ZADD', KEYS[1], text(now), ARGV[1])
  redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', text(now - ${FORGET_AFTER_MS}))
  redis.call('PEXPIRE', KEYS[1], ${FORGET_AFTER_MS})
  local heard = {}
  for index, replica in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
    heard[index] = { replica, text(tonumber(redis.call('ZSCORE', KEYS[1], replica))) }
  end
  return { text(now), heard }`;

const bucketKey = (bucketId: string): string => `resilience:limit:${bucketId}`;
const groupKey = (groupId: string): string => `resilience:replicas:${groupId}`;

type Client = Redis & {
  reserve(key: string, ...numbers: number[]): Promise<[firstMs: string, count: number]>;
  checkIn(key: string, replicaId: string): Promise<[now: string, heard: [replicaId: string, at: string][]]>;
};

export class RedisLimitStore implements LimitStore {
  private client: Client | undefined;
  private isClosed = false;

  constructor(private readonly options: LimitStoreOptions) {}

  async connect(): Promise<void> {
    const options = clientOptions(this.options.url, this.options.connection);
    const password = typeof options.password === 'function' ? await options.password() : options.password;
    if (this.isClosed) return;

    const { default: Redis } = requirePackage('ioredis');
    const never = (): null => null;
    const client = new Redis({ ...options, password, retryStrategy: never, sentinelRetryStrategy: never });
    this.client = client as Client;
    // A failure shows in the command that meets it.
    client.on('error', () => {});
    client.defineCommand('reserve', { numberOfKeys: 1, lua: RESERVE });
    client.defineCommand('checkIn', { numberOfKeys: 1, lua: CHECK_IN });
    await once(client, 'ready');
    await refuseCluster(client);
  }

  async reserve(bucketId: string, request: TokenRequest): Promise<TokenGrant> {
    const { wanted, intervalMs, toleranceMs, earliestMs, latestMs, turnMs } = request;
    const numbers = [wanted, intervalMs, toleranceMs, earliestMs, latestMs, turnMs];
    const [firstMs, count] = await this.client!.reserve(bucketKey(bucketId), ...numbers);
    return { firstMs: Number(firstMs), count };
  }

  async checkIn(groupId: string, replicaId: string): Promise<RollCall> {
    const [now, heard] = await this.client!.checkIn(groupKey(groupId), replicaId);
    return { now: Number(now), heardAt: new Map(heard.map(([id, at]) => [id, Number(at)])) };
  }

  async checkOut(groupId: string, replicaId: string): Promise<void> {
    await this.client!.zrem(groupKey(groupId), replicaId);
  }

  close(): void {
    this.isClosed = true;
    this.client?.disconnect();
  }
}
