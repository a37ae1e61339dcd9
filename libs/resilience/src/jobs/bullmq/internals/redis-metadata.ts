import type { Redis } from 'ioredis';
import type { Metadata, Topic } from '../../stores/store-driver.js';
import { prefixOf } from './redis-keys.js';

const ADD = `
  redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[2])
  return redis.call('HGET', KEYS[1], ARGV[1])`;

const REPLACE = `
  local key, read, text = unpack(ARGV)
  if redis.call('HGET', KEYS[1], key) ~= read then return 0 end
  redis.call('HSET', KEYS[1], key, text)
  return 1`;

const FIRST_THAT_EXISTS = `
  for position, key in ipairs(KEYS) do
    if redis.call('EXISTS', key) == 1 then return position end
  end
  return 0`;

/** Metadata as a hash for each topic, among the keys of the default lane. */
export class RedisMetadata implements Metadata {
  constructor(
    private readonly client: () => Redis,
    private readonly queueName: string,
  ) {}

  async read(topic: Topic): Promise<Map<string, string>> {
    return new Map(Object.entries(await this.client().hgetall(this.hashOf(topic))));
  }

  async add(topic: Topic, key: string, text: string): Promise<string> {
    return (await this.client().eval(ADD, 1, this.hashOf(topic), key, text)) as string;
  }

  async set(topic: Topic, key: string, text: string): Promise<void> {
    await this.client().hset(this.hashOf(topic), key, text);
  }

  async replace(topic: Topic, key: string, read: string, text: string): Promise<boolean> {
    return (await this.client().eval(REPLACE, 1, this.hashOf(topic), key, read, text)) === 1;
  }

  async remove(topic: Topic, key: string): Promise<void> {
    await this.client().hdel(this.hashOf(topic), key);
  }

  async queueHolding(id: string, queueNames: readonly string[]): Promise<string | undefined> {
    const keys = queueNames.map((queueName) => prefixOf(queueName) + id);
    const position = (await this.client().eval(FIRST_THAT_EXISTS, keys.length, ...keys)) as number;
    return queueNames[position - 1];
  }

  private hashOf(topic: Topic): string {
    return `${prefixOf(this.queueName)}resilience-${topic}`;
  }
}
