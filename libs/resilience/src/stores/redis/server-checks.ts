import type { Redis } from 'ioredis';
import { missingRedisRights, StoreSetupError } from '../misconfiguration.js';

// Redis 6 cannot be asked. There a missing right shows when its command first runs.
const FORBIDDEN_COMMANDS = `
  local key, forbidden = KEYS[1], {}
  for _, command in ipairs(ARGV) do
    local isAnswered, isAllowed = pcall(redis.acl_check_cmd, command, key, key, key)
    if isAnswered and not isAllowed then table.insert(forbidden, command) end
  end
  return forbidden`;

/** What a store needs of Redis for data that must not be lost. */
export interface DurableUse {
  readonly commands: readonly string[];
  /** Stands for the keys in use. */
  readonly key: string;
}

export async function checkServer(client: Redis, use: DurableUse | undefined): Promise<void> {
  // A cluster's own errors vary with the key, and some look like an outage. The user may lack the right to ask.
  const info = await client.info('cluster').catch(() => '');
  if (info.includes('cluster_enabled:1')) {
    throw new StoreSetupError('Redis Cluster is not supported. Use a single primary, with or without Sentinel.');
  }
  if (!use) return;

  // Redis does not undo a script that a missing right stops halfway, so ask first.
  const forbidden = (await client.eval(FORBIDDEN_COMMANDS, 1, use.key, ...use.commands)) as string[];
  if (forbidden.length > 0) throw new StoreSetupError(missingRedisRights(forbidden));
  await refuseEviction(client);
}

/** The `volatile` policies evict leases, and their work then runs twice. */
export async function refuseEviction(client: Redis): Promise<void> {
  const [, policy] = /^maxmemory_policy:(\S+)/m.exec(await client.info('memory')) ?? [];
  if (policy === undefined || policy === 'noeviction') return;
  throw new StoreSetupError(
    `Redis deletes keys when its memory is full, since maxmemory-policy is ${policy}. Set it to noeviction.`,
  );
}
