// Our scripts over many jobs among BullMQ's keys. Redis does nothing else while one runs, so each reads one slice.
import type { Redis } from 'ioredis';
import type { JobSearch, RowQuery } from '../../stores/store-driver.js';
import { UNCERTAIN_MARK } from '../stored-format.js';
import { type Fields, ROW_FIELDS, SCORES_PER_MS, toJobRow } from './redis-jobs.js';
import { prefixOf, runScript } from './redis-metadata.js';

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
      local job = redis.call('HMGET', prefix .. id, ${ROW_FIELDS})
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
const BACKLOG = `
  local prefix, types, dueTimes = KEYS[1], {}, {}
  local waiting = redis.call('LRANGE', prefix .. 'wait', -${SAMPLE}, -1)
  local delayed = redis.call('ZRANGE', prefix .. 'delayed', 0, ${SAMPLE - 1})
  for _, ids in ipairs({ waiting, delayed }) do
    for _, id in ipairs(ids) do
      types[#types + 1] = string.match(redis.call('HGET', prefix .. id, 'data') or '', '"type":(".-"),"') or '""'
    end
  end
  if waiting[1] then
    local addedAt, options, dueAt = unpack(redis.call('HMGET', prefix .. waiting[#waiting], 'timestamp', 'opts', 'resilienceDueAt'))
    dueTimes[1] = tonumber(dueAt) or addedAt and addedAt + (cjson.decode(options or '{}').delay or 0) or nil
  end
  if delayed[1] then table.insert(dueTimes, redis.call('ZSCORE', prefix .. 'delayed', delayed[1]) / ${SCORES_PER_MS}) end
  return { types, dueTimes,
    redis.call('LLEN', prefix .. 'wait'), redis.call('ZCARD', prefix .. 'delayed'), redis.call('LLEN', prefix .. 'active'),
    redis.call('ZCARD', prefix .. 'completed'), redis.call('ZCARD', prefix .. 'failed') }`;
type BacklogReply = [types: string[], dueTimes: number[], number, number, number, number, number];

type From = [score: string, skip: number] | [];

export function redisSearch(client: () => Redis): JobSearch {
  const knownQueues = new Set<string>();
  let scanCursor = '0';

  async function findMoreQueues(): Promise<void> {
    for (let scans = 0; scans < SCANS_PER_CALL; scans++) {
      const [cursor, keys] = await client().scan(scanCursor, 'MATCH', `${prefixOf('*')}meta`, 'COUNT', 1000);
      for (const key of keys) knownQueues.add(key.split(':')[1]!);
      scanCursor = cursor;
      if (cursor === '0') return;
    }
  }

  return {
    async *scan(query) {
      for (const queue of query.queues) {
        for (const state of query.states) yield* scanState(client(), queue, state, query);
      }
    },

    async readBacklog(queue) {
      const reply = await runScript<BacklogReply>(client(), BACKLOG, prefixOf(queue));
      const [types, dueTimes, waiting, delayed, active, completed, failed] = reply;
      const pendingByType = new Map<string, number>();
      for (const type of types.map((json): string => JSON.parse(json))) {
        pendingByType.set(type, (pendingByType.get(type) ?? 0) + 1);
      }

      let uncertain = 0;
      for await (const [found] of slices(client(), FIND_UNCERTAIN, queue, 'failed', () => []))
        uncertain += found.length;
      const counts = { waiting, delayed, active, completed, failed };
      return { counts, uncertain, pendingByType, earliestDueAt: Math.min(...dueTimes) };
    },

    async queuesWithoutWorker(forMs) {
      try {
        await findMoreQueues();
        const [seconds] = await client().time();
        const idle: string[] = [];
        for (const queue of knownQueues) {
          const checkedAt = await client().hget(`${prefixOf(queue)}meta`, 'resilience-checked-at');
          if (checkedAt && Number(checkedAt) < Number(seconds) * 1000 - forMs) idle.push(queue);
        }
        return idle;
      } catch (error) {
        // This user may see its own keys only.
        if ((error as Error).message.startsWith('NOPERM')) return [];
        throw error;
      }
    },
  };
}

async function* scanState(client: Redis, queue: string, state: string, query: RowQuery): ReturnType<JobSearch['scan']> {
  const type = query.type ? `"type":${JSON.stringify(query.type)}` : '';
  const args = (): unknown[] => [query.oldestWanted(), query.before.enqueuedAt, type, query.text, query.onlyUncertain];
  const hasEnded = state === 'completed' || state === 'failed';

  for await (const [found, [score]] of slices(client, FIND, queue, state, args)) {
    const rows = found.map(([id, ...fields]) => toJobRow({ queue, id: id! }, state, fields));
    yield { rows, hasMore: score !== undefined };
    // Their score is the time of their end, and none ended before it was enqueued.
    if (hasEnded && Number(score) < query.oldestWanted()) return;
  }
}

async function* slices(
  client: Redis,
  script: string,
  queue: string,
  state: string,
  args: () => unknown[],
): AsyncIterable<[found: Fields[], next: From]> {
  let from: From = ['+inf', 0];
  while (from.length > 0) {
    const slice: [Fields[], From] = await runScript(client, script, prefixOf(queue), state, ...from, ...args());
    yield slice;
    from = slice[1];
  }
}
