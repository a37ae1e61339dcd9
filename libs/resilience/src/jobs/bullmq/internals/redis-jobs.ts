// Our scripts on single jobs among BullMQ's keys. Each gets a queue's prefix as KEYS[1], and the id as ARGV[1].
import type { Redis } from 'ioredis';
import type { JobChange } from '../../job-store.js';
import { DEFAULT_LANE } from '../../jobs-settings.js';
import { mustBeReviewed } from '../../journal.js';
import type { JobRows } from '../../stores/store-driver.js';
import { EFFECTS_FORMAT, type JobKey, type JobRow, LANE_MARK, type NewRow, PLAIN_FORMAT } from '../stored-format.js';
import { prefixOf, runScript } from './redis-metadata.js';

/** A delayed job's score is its due time, shifted by 12 bits. */
export const SCORES_PER_MS = 4096;
/** What `toJobRow` takes. */
export const ROW_FIELDS = `'name', 'data', 'atm', 'timestamp', 'resilienceOrder', 'failedReason'`;

const JOB = `
  local prefix, id = KEYS[1], ARGV[1]
  local job = prefix .. id`;

// From the default lane, these turn to another.
const LANES = `
  local function enter(lane)
    prefix = lane == '${DEFAULT_LANE}' and KEYS[1] or string.sub(KEYS[1], 1, -2) .. '${LANE_MARK}' .. lane .. ':'
    job = prefix .. id
  end
  local function findInAnyLane()
    if redis.call('EXISTS', job) == 1 then return true end
    local tried = {}
    for _, lane in ipairs(redis.call('HVALS', KEYS[1] .. 'resilience-lanes')) do
      enter(lane)
      if not tried[lane] and redis.call('EXISTS', job) == 1 then return true end
      tried[lane] = true
    end
  end`;

const STATE = `
  local function readState()
    for _, state in ipairs({ 'completed', 'failed', 'delayed' }) do
      if redis.call('ZSCORE', prefix .. state, id) then return state end
    end
    return redis.call('LPOS', prefix .. 'active', id) and 'active' or 'waiting'
  end
  local function revisionOf(state)
    local addedAt, order, starts = unpack(redis.call('HMGET', job, 'timestamp', 'resilienceOrder', 'ats'))
    return table.concat({ addedAt or '', order or '', starts or '', state, redis.call('LLEN', job .. ':logs') }, ' ')
  end`;

// A marker wakes the workers. Jobs that are due in the same millisecond keep their order.
const PLACE = `
  local function leave(state)
    if state == 'waiting' then redis.call('LREM', prefix .. 'wait', 1, id) else redis.call('ZREM', prefix .. state, id) end
  end
  local function makeWaiting()
    redis.call('LPUSH', prefix .. 'wait', id)
    redis.call('ZADD', prefix .. 'marker', 0, '0')
  end
  local function makeDelayed(dueAt)
    local least = dueAt * ${SCORES_PER_MS}
    local most = least + ${SCORES_PER_MS - 1}
    local last = redis.call('ZREVRANGEBYSCORE', prefix .. 'delayed', most, least, 'WITHSCORES', 'LIMIT', 0, 1)[2]
    redis.call('ZADD', prefix .. 'delayed', last and math.min(last + 1, most) or least, id)
    local first = redis.call('ZRANGE', prefix .. 'delayed', 0, 0, 'WITHSCORES')[2]
    redis.call('ZADD', prefix .. 'marker', math.floor(first / ${SCORES_PER_MS}), '1')
  end`;

// The order is from BullMQ's counter for ids, and tells apart the jobs of one millisecond.
const WRITE = `
  local _, name, data, options, addedAt, delay = unpack(ARGV)
  redis.call('HSET', job, 'name', name, 'data', data, 'opts', options, 'timestamp', addedAt, 'delay', delay,
    'priority', 0, 'resilienceOrder', redis.call('INCR', prefix .. 'id'))
  if delay == '0' then makeWaiting() else makeDelayed(addedAt + delay) end`;

// Release 0.2.0 claims an id for a lane, and adds its job in a later step.
const INSERT = `${JOB} ${LANES} ${PLACE}
  local lane, laneKey = ARGV[7], ARGV[8]
  if findInAnyLane() then return 0 end
  if lane ~= '${DEFAULT_LANE}' then redis.call('HSETNX', KEYS[1] .. 'resilience-lanes', laneKey, lane) end
  enter(redis.call('HGET', KEYS[1] .. 'resilience-claims', id) or lane)
  ${WRITE}
  return 1`;

const REPLACE = `${JOB} ${STATE} ${PLACE}
  local state, revision, logRow = readState(), ARGV[7], ARGV[8]
  if revisionOf(state) ~= revision then return 0 end
  leave(state)
  redis.call('DEL', job, job .. ':logs')
  ${WRITE}
  redis.call('RPUSH', job .. ':logs', logRow)
  return 1`;

const READ = `${JOB} ${LANES} ${STATE}
  if not findInAnyLane() then return nil end
  local log = redis.call('LRANGE', job .. ':logs', 0, -1)
  for index, row in ipairs(log) do
    local resultAt = string.find(row, ',"result":', 1, true)
    if resultAt then log[index] = string.sub(row, 1, resultAt - 1) .. '}' end
  end
  local state = readState()
  local fields = redis.call('HMGET', job, 'returnvalue', 'finishedOn', 'stacktrace', ${ROW_FIELDS})
  return { prefix, state, revisionOf(state), log, fields, redis.call('ZSCORE', prefix .. 'delayed', id) }`;
type ReadReply = [prefix: string, state: string, revision: string, log: string[], fields: Fields, score: string | null];

const CHANGE = `${JOB} ${STATE} ${PLACE}
  local _, field, expected, rows, needsReview, to, now, value = unpack(ARGV)
  local state = field == 'revision' and readState()
  if field == 'revision' and revisionOf(state) ~= expected then return 0 end
  if field == 'token' and redis.call('GET', job .. ':lock') ~= expected then return 0 end
  if field == 'addedAt' and redis.call('HGET', job, 'timestamp') ~= expected then return 0 end

  for row in string.gmatch(rows, '[^\\n]+') do redis.call('RPUSH', job .. ':logs', row) end
  if needsReview == 'true' then
    local data, isChanged = string.gsub(
      redis.call('HGET', job, 'data'), '^{"version":${PLAIN_FORMAT},', '{"version":${EFFECTS_FORMAT},')
    if isChanged == 1 then redis.call('HSET', job, 'data', data) end
  end
  if to == '' then return 1 end

  leave(state)
  redis.call('HDEL', job, 'finishedOn', 'failedReason', 'stacktrace')
  if to == 'waiting' then
    redis.call('HSET', job, 'atm', value, 'delay', 0, 'resilienceDueAt', now)
    makeWaiting()
  elseif to == 'delayed' then
    redis.call('HSET', job, 'delay', value, 'resilienceDueAt', now + value)
    makeDelayed(now + value)
  elseif to == 'succeeded' then
    redis.call('HSET', job, 'returnvalue', value, 'finishedOn', now)
    redis.call('ZADD', prefix .. 'completed', now, id)
  else
    redis.call('DEL', job, job .. ':logs')
  end
  return 1`;

export function redisJobs(client: () => Redis, queueName: string): JobRows {
  const write = async (script: string, { queue, id }: JobKey, ...args: unknown[]): Promise<boolean> =>
    (await runScript(client(), script, prefixOf(queue), id, ...args)) === 1;
  const insert = (row: NewRow): Promise<boolean> =>
    write(INSERT, { queue: queueName, id: row.id }, ...valuesOf(row), row.lane, row.laneKey);

  return {
    // The client sends them all before it waits for a reply.
    async insertIfAbsent(rows) {
      const areAdded = await Promise.all(rows.map(insert));
      return rows.filter((_row, index) => areAdded[index]).map(({ id }) => id);
    },

    async read(id) {
      const reply = await runScript<ReadReply | null>(client(), READ, prefixOf(queueName), id);
      if (!reply) return undefined;

      const [prefix, state, revision, log, [result, endedAt, stacks, ...fields], score] = reply;
      return {
        ...toJobRow({ queue: prefix.split(':')[1]!, id }, state, fields),
        dueAt: score ? Math.floor(Number(score) / SCORES_PER_MS) : undefined,
        stack: JSON.parse(stacks ?? '[]').at(-1),
        endedAt: Number(endedAt) || undefined,
        result: JSON.parse(result || 'null') ?? undefined,
        log,
        revision,
      };
    },

    readLog: ({ queue, id }) => client().lrange(`${prefixOf(queue)}${id}:logs`, 0, -1),

    changeIf(key, field, value, change) {
      const { append = [], to = '' } = change;
      const rows = append.map((entry) => JSON.stringify(entry)).join('\n');
      return write(CHANGE, key, field, value, rows, mustBeReviewed(append), to, Date.now(), valueOf(change));
    },

    replaceIfUnchanged: (key, revision, row, logRow) => write(REPLACE, key, ...valuesOf(row), revision, logRow),
  };
}

export type Fields = (string | null)[];

export function toJobRow(key: JobKey, state: string, fields: Fields): JobRow {
  const [name, data, attempts, enqueuedAt, order, failedReason] = fields;
  const numbers = { attempts: Number(attempts), enqueuedAt: Number(enqueuedAt), order: Number(order) };
  return { ...key, name: name!, data: JSON.parse(data!), state, ...numbers, failedReason };
}

function valuesOf({ name, data, options, addedAt, delay }: NewRow): unknown[] {
  return [name, data, options, addedAt, delay];
}

function valueOf(change: JobChange): string | number {
  if (change.to === 'waiting') return change.attempts;
  if (change.to === 'delayed') return change.waitMs;
  return change.to === 'succeeded' ? JSON.stringify(change.result ?? null) : '';
}
