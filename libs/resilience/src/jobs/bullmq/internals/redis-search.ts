// Our scripts over many jobs among BullMQ's keys. Redis does nothing else while one runs, so each reads one slice.
import type { Redis } from 'ioredis';
import type { Backlog, FoundRow, JobSearch, RowQuery } from '../../stores/store-driver.js';
import { UNCERTAIN_MARK } from '../stored-format.js';
import { prefixOf, RedisKeys } from './redis-keys.js';

const SLICE = 500;
/** How many of the next waiting and delayed jobs have their types read. */
const SAMPLE = 500;
/** Other data may share the server, so the search for queues goes on a little at each call. */
const SCANS_PER_CALL = 10;

// Gives `ids`, and where to go on: a score and how many that have it were read, or a place in a list. New jobs join
// a list at its head, so a scan may read a job twice, but misses none for that.
const READ_IDS = `
  local prefix, state, score, skip = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3])
  local ids = {}
  if state == 'waiting' or state == 'active' then
    ids = redis.call('LRANGE', prefix .. (state == 'waiting' and 'wait' or state), skip, skip + ${SLICE - 1})
    skip = skip + #ids
  else
    local reply = redis.call('ZREVRANGEBYSCORE', prefix .. state, score, '-inf', 'WITHSCORES', 'LIMIT', skip, ${SLICE})
    for index = 1, #reply, 2 do
      ids[#ids + 1] = reply[index]
      skip = reply[index + 1] == score and skip + 1 or 1
      score = reply[index + 1]
    end
  end
  local found = {}
  local function isUncertain(id)
    return string.find(redis.call('HGET', prefix .. id, 'failedReason') or '', '${UNCERTAIN_MARK}', 1, true) == 1
  end`;
const REPLY = `return { found, #ids == ${SLICE} and { score, skip } or {} }`;

const FIND = `${READ_IDS}
  local oldest, newest, type, text, onlyUncertain = tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6], ARGV[7], ARGV[8]
  for _, id in ipairs(ids) do
    local addedAt = tonumber(redis.call('HGET', prefix .. id, 'timestamp'))
    if addedAt and addedAt >= oldest and addedAt <= newest and (onlyUncertain ~= 'true' or isUncertain(id)) then
      local job = redis.call('HMGET', prefix .. id, 'name', 'data', 'atm', 'timestamp', 'resilienceOrder', 'failedReason')
      local hasText = text == '' or string.find(string.lower(id .. ' ' .. job[1] .. ' ' .. job[2]), text, 1, true)
      if hasText and string.find(job[2], type, 1, true) then found[#found + 1] = { id, unpack(job) } end
    end
  end
  ${REPLY}`;

const FIND_UNCERTAIN = `${READ_IDS}
  for _, id in ipairs(ids) do
    if isUncertain(id) then found[#found + 1] = id end
  end
  ${REPLY}`;

// The type comes before the arguments, and is cut out as JSON text.
const NEXT_TYPES = `
  local prefix, types = KEYS[1], {}
  local waiting = redis.call('LRANGE', prefix .. 'wait', -${SAMPLE}, -1)
  for _, ids in ipairs({ waiting, redis.call('ZRANGE', prefix .. 'delayed', 0, ${SAMPLE - 1}) }) do
    for _, id in ipairs(ids) do
      types[#types + 1] = string.match(redis.call('HGET', prefix .. id, 'data') or '', '"type":(".-"),"') or '""'
    end
  end
  return types`;

type From = [score: string, skip: number];
type JobReply = [id: string, name: string, data: string, ...numbersAndReason: (string | null)[]];

export class RedisSearch implements JobSearch {
  private readonly knownQueues = new Set<string>();
  private scanCursor = '0';

  constructor(private readonly client: () => Redis) {}

  async *scan(query: RowQuery): AsyncGenerator<FoundRow[]> {
    for (const queue of query.queues) {
      for (const state of query.states) yield* this.scanState(queue, state, query);
    }
  }

  async readBacklog(queueName: string): Promise<Backlog> {
    const totals = await new RedisKeys(this.client, queueName).readTotals();

    let uncertain = 0;
    for await (const { found } of this.slices(FIND_UNCERTAIN, queueName, 'failed', () => [])) uncertain += found.length;

    const pendingByType = new Map<string, number>();
    for (const json of (await this.client().eval(NEXT_TYPES, 1, prefixOf(queueName))) as string[]) {
      const type: string = JSON.parse(json);
      pendingByType.set(type, (pendingByType.get(type) ?? 0) + 1);
    }
    return { ...totals, uncertain, pendingByType };
  }

  async queuesWithoutWorker(forMs: number): Promise<string[]> {
    try {
      await this.findMoreQueues();
      const [seconds] = await this.client().time();
      const idle: string[] = [];
      for (const queue of this.knownQueues) {
        const checkedAt = await this.client().hget(`${prefixOf(queue)}meta`, 'resilience-checked-at');
        if (checkedAt && Number(checkedAt) < Number(seconds) * 1000 - forMs) idle.push(queue);
      }
      return idle;
    } catch (error) {
      // This user may see its own keys only.
      if ((error as Error).message.startsWith('NOPERM')) return [];
      throw error;
    }
  }

  private async findMoreQueues(): Promise<void> {
    for (let scans = 0; scans < SCANS_PER_CALL; scans++) {
      const [cursor, keys] = await this.client().scan(this.scanCursor, 'MATCH', `${prefixOf('*')}meta`, 'COUNT', 1000);
      for (const key of keys) this.knownQueues.add(key.split(':')[1]!);
      this.scanCursor = cursor;
      if (cursor === '0') return;
    }
  }

  private async *scanState(queue: string, state: string, query: RowQuery): AsyncIterable<FoundRow[]> {
    const type = query.type ? `"type":${JSON.stringify(query.type)}` : '';
    const newest = query.before?.enqueuedAt ?? Number.MAX_SAFE_INTEGER;
    const args = (): (string | number)[] => [query.oldestWanted(), newest, type, query.text, `${query.onlyUncertain}`];
    const hasEnded = state === 'completed' || state === 'failed';

    for await (const { found, score } of this.slices(FIND, queue, state, args)) {
      yield (found as JobReply[]).map((reply) => foundRow(queue, state, reply));
      // Their score is the time of their end, and none ended before it was enqueued.
      if (hasEnded && Number(score) < query.oldestWanted()) return;
    }
  }

  private async *slices(
    script: string,
    queue: string,
    state: string,
    args: () => (string | number)[],
  ): AsyncIterable<{ found: unknown[]; score: string | undefined }> {
    let from: From | [] = ['+inf', 0];
    while (from.length > 0) {
      const reply: unknown = await this.client().eval(script, 1, prefixOf(queue), state, ...from, ...args());
      const [found, next] = reply as [unknown[], From | []];
      from = next;
      yield { found, score: next[0] };
    }
  }
}

function foundRow(queue: string, state: string, reply: JobReply): FoundRow {
  const [id, name, data, attempts, addedAt, order, failedReason = null] = reply;
  const numbers = { attempts: Number(attempts), addedAt: Number(addedAt), order: Number(order) };
  return { queue, id, name, data: JSON.parse(data), state, ...numbers, failedReason };
}
