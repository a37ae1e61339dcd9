import type { Redis } from 'ioredis';
import type { Metadata, Topic } from '../../stores/store-driver.js';

export function prefixOf(queue: string): string {
  return `bull:${queue}:`;
}

const scriptNames = new Map<string, string>();

/** Runs a script of ours on one key, or on the common beginning of many. It is sent once, and then by its digest. */
export function runScript<Reply>(client: Redis, lua: string, key: string, ...args: unknown[]): Promise<Reply> {
  if (!scriptNames.has(lua)) scriptNames.set(lua, `resilience${scriptNames.size}`);
  const name = scriptNames.get(lua)!;
  if (!(name in client)) client.defineCommand(name, { numberOfKeys: 1, lua });
  return Reflect.get(client, name).call(client, key, ...args);
}

export const READ_CLOCK = `
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

export const PROBE = `${READ_CLOCK}
  redis.call('HSET', KEYS[1] .. 'meta', 'resilience-probed-at', now)
  return now`;

const ADD = `
  redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[2])
  return redis.call('HGET', KEYS[1], ARGV[1])`;

const REPLACE = `
  local key, read, text = unpack(ARGV)
  if redis.call('HGET', KEYS[1], key) ~= read then return 0 end
  redis.call('HSET', KEYS[1], key, text)
  return 1`;

/** Our metadata are a hash for each topic, among the keys of the default lane. */
export function redisMetadata(client: () => Redis, queueName: string): Metadata {
  const hashOf = (topic: Topic): string =>
    typeof topic === 'string' ? `${prefixOf(queueName)}resilience-${topic}` : `${prefixOf(topic.queue)}meta`;

  return {
    read: async (topic) => new Map(Object.entries(await client().hgetall(hashOf(topic)))),
    add: (topic, ...args) => runScript(client(), ADD, hashOf(topic), ...args),
    set: (topic, key, text) => client().hset(hashOf(topic), key, text),
    replace: async (topic, ...args) => (await runScript(client(), REPLACE, hashOf(topic), ...args)) === 1,
    remove: (topic, key) => client().hdel(hashOf(topic), key),
  };
}
