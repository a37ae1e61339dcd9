import type { TokenGrant, TokenRequest } from '../core/engine/shared-tokens.js';
import { RedisClients } from '../stores/redis/redis-clients.js';
import type { StoreAddress } from '../stores/store-url.js';
import { FORGET_AFTER_MS, type LimitStore } from './limit-store.js';

// Redis would cut the fraction off a number in a reply, so times go back as text.
const NOW = `
  local time = redis.call('TIME')
  local now = time[1] * 1000 + time[2] / 1000
  local function text(number) return string.format('%.4f', number) end`;

const TAKE_FROM_BUCKET = `${NOW}
  local ask = cjson.decode(ARGV[1])
  local first = math.max((tonumber(redis.call('GET', KEYS[1])) or 0) + ask.intervalMs - now, ask.earliestMs)
  local last = math.min(math.max(first, 0) + ask.turnMs, ask.latestMs)
  local count = math.max(math.min(ask.wanted, math.floor((last - first) / ask.intervalMs + 1e-6) + 1), 0)
  local lastDue = first + (count - 1) * ask.intervalMs
  redis.call('SET', KEYS[1], text(now + lastDue), 'PX', math.ceil(math.max(lastDue + ask.refillMs, 0)) + 1000)
  return { text(first), count }`;

const TAKE_FROM_WINDOW = `${NOW}
  local ask = cjson.decode(ARGV[1])
  local stored, starts, tokens, used = redis.call('HGETALL', KEYS[1]), {}, {}, 0
  local function note(start, count)
    if not tokens[start] then starts[#starts + 1] = start end
    tokens[start] = (tokens[start] or 0) + count
    used = used + count
  end
  local function book(first, count)
    local start = math.floor((now + first) / ask.sliceMs) * ask.sliceMs
    redis.call('HINCRBY', KEYS[1], start, count)
    redis.call('PEXPIRE', KEYS[1], math.max(math.ceil(first + ask.windowMs), redis.call('PTTL', KEYS[1])))
    note(start, count)
  end

  for index = 1, #stored, 2 do
    local start = tonumber(stored[index])
    if start + ask.windowMs > now then note(start, tonumber(stored[index + 1]))
    else redis.call('HDEL', KEYS[1], stored[index]) end
  end
  if ask.unreported > 0 then book(0, math.max(ask.unreported, ask.leastUsed - used)) end

  local first, free = 0, ask.limit - used
  if free <= 0 then table.sort(starts) end
  for _, start in ipairs(starts) do
    if free > 0 then break end
    first, free = start + ask.windowMs - now, free + tokens[start]
  end
  local count = first <= ask.latestMs and math.min(ask.wanted, free) or 0
  if count > 0 then book(first, count) end
  return { text(first), count, used, text(now) }`;

const HEARTBEAT = `${NOW}
  redis.call('ZADD', KEYS[1], text(now), ARGV[1])
  redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', text(now - ${FORGET_AFTER_MS}))
  redis.call('PEXPIRE', KEYS[1], ${FORGET_AFTER_MS})
  local heard = {}
  for index, replica in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
    heard[index] = { replica, text(tonumber(redis.call('ZSCORE', KEYS[1], replica))) }
  end
  return heard`;

const SCRIPTS = { bucket: TAKE_FROM_BUCKET, window: TAKE_FROM_WINDOW, heartbeat: HEARTBEAT };
const GROUPS = 'resilience:replicas:';

export class RedisLimitStore implements LimitStore {
  readonly concurrency = Infinity;
  private readonly clients: RedisClients;

  constructor(address: StoreAddress) {
    this.clients = new RedisClients(address);
  }

  async connect(): Promise<void> {
    await this.clients.connect();
    const { client } = this.clients;
    for (const [name, lua] of Object.entries(SCRIPTS)) client.defineCommand(name, { numberOfKeys: 1, lua });
    // Were it to reconnect by itself, a store that came back empty would go unnoticed.
    client.once('close', () => this.close());
  }

  async reserve(quotaId: string, { kind, quota: _names, ...numbers }: TokenRequest): Promise<TokenGrant> {
    const key = kind === 'bucket' ? `resilience:limit:${quotaId}` : `resilience:limit:${quotaId}:window`;
    const reply = await this.run<unknown[]>(kind, key, JSON.stringify(numbers));
    const [firstMs, count, used, madeAt] = reply.map(Number) as [number, number, number, number];
    return { firstMs, count, used, madeAt };
  }

  async heartbeat(groupId: string, replicaId: string): Promise<Map<string, number>> {
    const heard = await this.run<[string, string][]>('heartbeat', GROUPS + groupId, replicaId);
    return new Map(heard.map(([id, at]) => [id, Number(at)]));
  }

  leave(groupId: string, replicaId: string): Promise<unknown> {
    return this.clients.client.zrem(GROUPS + groupId, replicaId);
  }

  close(): void {
    this.clients.close();
  }

  private run<Reply>(script: keyof typeof SCRIPTS, key: string, argument: string): Promise<Reply> {
    const client = this.clients.client as unknown as Record<typeof script, (...args: string[]) => Promise<Reply>>;
    return client[script](key, argument).catch((error: unknown) => Promise.reject(this.clients.explain(error)));
  }
}
