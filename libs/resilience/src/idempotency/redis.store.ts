import { RedisClients } from '../stores/redis/redis-clients.js';
import type { StoreAddress } from '../stores/store-url.js';
import type { KeyStore, OwnKey } from './key-store.js';

const PREFIX = 'resilience:idempotency:';
const COMMANDS = ['time', 'hmget', 'hset', 'pexpire', 'del'];

const READ = `
  local owner, ownFingerprint, ownAnswer, lease, keep = unpack(ARGV)
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  local holder, fingerprint, answer, leaseEndsAt =
    unpack(redis.call('HMGET', KEYS[1], 'owner', 'fingerprint', 'answer', 'leaseEndsAt'))
  local function write(...)
    redis.call('HSET', KEYS[1], 'leaseEndsAt', string.format('%d', now + lease), ...)
    redis.call('PEXPIRE', KEYS[1], keep)
  end`;

const TAKE_IF_FREE = `${READ}
  if holder then return { fingerprint, answer, tonumber(leaseEndsAt) > now } end
  write('owner', owner, 'fingerprint', ownFingerprint)`;

const UPDATE_IF_OWNED = `${READ}
  if holder ~= owner or answer then return end
  if ownAnswer == '' then write() else write('answer', ownAnswer) end`;

const FREE_IF_OWNED = `${READ}
  if holder == owner then redis.call('DEL', KEYS[1]) end`;

/** A key is a hash, which Redis itself removes when it expires. */
export function redisKeyStore(address: StoreAddress): KeyStore {
  const clients = new RedisClients(address);

  function run(script: string, { id, owner, fingerprint, answer, leaseMs, keepMs }: OwnKey): Promise<unknown> {
    return clients.client.eval(script, 1, PREFIX + id, owner, fingerprint, answer ?? '', leaseMs, keepMs);
  }

  return {
    connect: () => clients.connect({ commands: COMMANDS, key: PREFIX }),
    async takeIfFree(key) {
      const taken = await run(TAKE_IF_FREE, key);
      if (!taken) return undefined;
      const [fingerprint, answer, isHeld] = taken as [string, string | null, 1 | null];
      return { fingerprint, answer, isHeld: isHeld === 1 };
    },
    updateIfOwned: (key) => run(UPDATE_IF_OWNED, key),
    freeIfOwned: (key) => run(FREE_IF_OWNED, key),
    close: () => clients.close(),
  };
}
