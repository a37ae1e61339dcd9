import { RedisClients } from '../stores/redis/redis-clients.js';
import type { KeyStore, KeyTimes, TakenKey } from './key-store.js';

const PREFIX = 'resilience:idempotency:';
const COMMANDS = ['time', 'hmget', 'hset', 'pexpire', 'del'];

const READ = `
  local owner, lease, keep, given = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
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
  write('owner', owner, 'fingerprint', given)`;

const UPDATE_IF_OWNED = `${READ}
  if holder ~= owner or answer then return end
  if given == '' then write() else write('answer', given) end`;

const FREE_IF_OWNED = `${READ}
  if holder == owner then redis.call('DEL', KEYS[1]) end`;

/** A key is a hash, which Redis itself removes when it expires. */
export class RedisKeyStore implements KeyStore {
  private readonly clients: RedisClients;

  constructor(
    url: string,
    connection: object | undefined,
    private readonly times: KeyTimes,
  ) {
    this.clients = new RedisClients({ url, connection });
  }

  connect(): Promise<void> {
    return this.clients.connect({ commands: COMMANDS, key: PREFIX });
  }

  async takeIfFree(id: string, owner: string, ownFingerprint: string): Promise<TakenKey | undefined> {
    const taken = await this.run(TAKE_IF_FREE, id, owner, ownFingerprint);
    if (!taken) return undefined;
    const [fingerprint, answer, isHeld] = taken as [string, string | null, 1 | null];
    return { fingerprint, answer: answer ?? undefined, isHeld: isHeld === 1 };
  }

  async updateIfOwned(id: string, owner: string, answer?: string): Promise<void> {
    const keepMs = answer === undefined ? this.times.keepUnansweredMs : this.times.keepMs;
    await this.run(UPDATE_IF_OWNED, id, owner, answer, keepMs);
  }

  async freeIfOwned(id: string, owner: string): Promise<void> {
    await this.run(FREE_IF_OWNED, id, owner);
  }

  close(): void {
    this.clients.close();
  }

  private run(
    script: string,
    id: string,
    owner: string,
    given = '',
    keepMs = this.times.keepUnansweredMs,
  ): Promise<unknown> {
    return this.clients.client.eval(script, 1, PREFIX + id, owner, this.times.leaseMs, keepMs, given);
  }
}
