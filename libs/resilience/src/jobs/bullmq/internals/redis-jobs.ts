// Our scripts on one job among BullMQ's keys. Each gets the keys' common beginning as KEYS[1], and the id as ARGV[1].
import type { Redis } from 'ioredis';
import type { JobChange } from '../../job-store.js';
import { EFFECTS_FORMAT, PLAIN_FORMAT } from '../stored-format.js';
import type { JobKey, JobRow, JobRows, LogRows, NewRow } from '../stored-format.js';
import { prefixOf, SCORES_PER_MS } from './redis-keys.js';

const JOB = `
  local prefix, id = KEYS[1], ARGV[1]
  local job = prefix .. id
  local logs = job .. ':logs'`;

const STATE = `
  local function readState()
    for _, state in ipairs({ 'completed', 'failed', 'delayed' }) do
      if redis.call('ZSCORE', prefix .. state, id) then return state end
    end
    return redis.call('LPOS', prefix .. 'active', id) and 'active' or 'waiting'
  end
  local function revisionOf(state)
    local addedAt, order, starts = unpack(redis.call('HMGET', job, 'timestamp', 'resilienceOrder', 'ats'))
    return table.concat({ addedAt or '', order or '', starts or '', state, redis.call('LLEN', logs) }, ' ')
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

// ARGV[2] is for the condition, ARGV[3] says whether the job now needs a review, and ARGV[4] is the rows, as lines.
const APPEND = `
  for row in string.gmatch(ARGV[4], '[^\\n]+') do redis.call('RPUSH', logs, row) end
  if ARGV[3] == 'true' then
    local data, isChanged = string.gsub(
      redis.call('HGET', job, 'data'), '^{"version":${PLAIN_FORMAT},', '{"version":${EFFECTS_FORMAT},')
    if isChanged == 1 then redis.call('HSET', job, 'data', data) end
  end`;

// The order is from BullMQ's counter for ids, and tells apart the jobs of one millisecond.
const INSERT = `
  redis.call('HSET', job, 'name', name, 'data', data, 'opts', options, 'timestamp', addedAt, 'delay', delay,
    'priority', 0, 'resilienceOrder', redis.call('INCR', prefix .. 'id'))
  if delay == '0' then makeWaiting() else makeDelayed(addedAt + delay) end`;

const SCRIPTS = {
  // BullMQ's own does not tell whether it added the job.
  resilienceInsert: `${JOB} ${PLACE}
    local _, name, data, options, addedAt, delay, lanes = unpack(ARGV)
    if redis.call('EXISTS', job) == 1 or (lanes ~= '' and redis.call('EXISTS', lanes) == 1) then return 0 end
    ${INSERT}
    return 1`,

  resilienceReplace: `${JOB} ${STATE} ${PLACE}
    local _, name, data, options, addedAt, delay, revision, logRow = unpack(ARGV)
    local state = readState()
    if revisionOf(state) ~= revision then return 0 end
    leave(state)
    redis.call('DEL', job, logs)
    ${INSERT}
    redis.call('RPUSH', logs, logRow)
    return 1`,

  resilienceRead: `${JOB} ${STATE}
    if redis.call('EXISTS', job) == 0 then return nil end
    local log = redis.call('LRANGE', logs, 0, -1)
    for index, row in ipairs(log) do
      local resultAt = string.find(row, ',"result":', 1, true)
      if resultAt then log[index] = string.sub(row, 1, resultAt - 1) .. '}' end
    end
    local state = readState()
    local fields = redis.call('HMGET', job, 'name', 'data', 'atm', 'timestamp', 'returnvalue', 'finishedOn', 'stacktrace')
    return { fields, state, revisionOf(state), log, redis.call('ZSCORE', prefix .. 'delayed', id) }`,

  resilienceAppendIfLeased: `${JOB}
    if redis.call('GET', job .. ':lock') ~= ARGV[2] then return 0 end
    ${APPEND}
    return 1`,

  resilienceAppendIfPresent: `${JOB}
    if redis.call('HGET', job, 'timestamp') ~= ARGV[2] then return 0 end
    ${APPEND}
    return 1`,

  resilienceChange: `${JOB} ${STATE} ${PLACE}
    local state, to, now, value = readState(), ARGV[5], ARGV[6], ARGV[7]
    if revisionOf(state) ~= ARGV[2] then return 0 end
    ${APPEND}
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
      redis.call('DEL', job, logs)
    end
    return 1`,
};

type Script = keyof typeof SCRIPTS;
type ReadReply = [fields: (string | null)[], state: string, revision: string, log: string[], score: string | null];

export class RedisJobs implements JobRows {
  constructor(
    private readonly client: () => Redis,
    private readonly queueName: string,
  ) {}

  async insertIfAbsent(key: JobKey, row: NewRow, unlessLanes: boolean): Promise<boolean> {
    const lanes = unlessLanes ? `${prefixOf(this.queueName)}resilience-lanes` : '';
    return (await this.run('resilienceInsert', key, ...valuesOf(row), lanes)) === 1;
  }

  /** The client sends them all before it waits for a reply. */
  async insertManyIfAbsent(queue: string, rows: Map<string, NewRow>, unlessLanes: boolean): Promise<string[]> {
    const areAdded = await Promise.all(
      [...rows].map(([id, row]) => this.insertIfAbsent({ queue, id }, row, unlessLanes)),
    );
    return [...rows.keys()].filter((_id, index) => areAdded[index]);
  }

  async replaceIfUnchanged(key: JobKey, revision: string, row: NewRow, logRow: string): Promise<boolean> {
    return (await this.run('resilienceReplace', key, ...valuesOf(row), revision, logRow)) === 1;
  }

  async readType({ queue, id }: JobKey): Promise<string | undefined> {
    const data = await this.client().hget(prefixOf(queue) + id, 'data');
    return data === null ? undefined : JSON.parse(data).type;
  }

  async read(key: JobKey): Promise<JobRow | undefined> {
    const reply = (await this.run('resilienceRead', key)) as ReadReply | null;
    if (!reply) return undefined;

    const [[name, data, attempts, addedAt, result, endedAt, stacks], state, revision, log, score] = reply;
    return {
      name: name!,
      data: JSON.parse(data!),
      state,
      attempts: Number(attempts),
      addedAt: Number(addedAt),
      dueAt: score ? Math.floor(Number(score) / SCORES_PER_MS) : undefined,
      stack: JSON.parse(stacks ?? '[]').at(-1),
      endedAt: Number(endedAt) || undefined,
      result: JSON.parse(result || 'null') ?? undefined,
      log,
      revision,
    };
  }

  readLog({ queue, id }: JobKey): Promise<string[]> {
    return this.client().lrange(`${prefixOf(queue)}${id}:logs`, 0, -1);
  }

  appendIfLeased(key: JobKey, token: string, log: LogRows): Promise<boolean> {
    return this.append('resilienceAppendIfLeased', key, token, log);
  }

  appendIfPresent(key: JobKey, addedAt: number, log: LogRows): Promise<boolean> {
    return this.append('resilienceAppendIfPresent', key, addedAt, log);
  }

  changeIfUnchanged(key: JobKey, revision: string, log: LogRows, change: JobChange): Promise<boolean> {
    return this.append('resilienceChange', key, revision, log, change.to ?? '', Date.now(), valueOf(change));
  }

  private async append(
    script: Script,
    key: JobKey,
    condition: string | number,
    { rows, needsReview }: LogRows,
    ...args: (string | number)[]
  ): Promise<boolean> {
    return (await this.run(script, key, condition, String(needsReview), rows.join('\n'), ...args)) === 1;
  }

  /** As a command of the client, a script is sent once, and then by its digest. */
  private run(script: Script, { queue, id }: JobKey, ...args: (string | number)[]): Promise<unknown> {
    const client = this.client() as Redis & Partial<Record<Script, (...args: unknown[]) => Promise<unknown>>>;
    if (!client[script]) client.defineCommand(script, { numberOfKeys: 1, lua: SCRIPTS[script] });
    return client[script]!(prefixOf(queue), id, ...args);
  }
}

function valuesOf({ name, data, options, addedAt, dueAt = addedAt }: NewRow): (string | number)[] {
  return [name, data, options, addedAt, dueAt - addedAt];
}

function valueOf(change: JobChange): string | number {
  if (change.to === 'waiting') return change.attempts;
  if (change.to === 'delayed') return change.waitMs;
  return change.to === 'succeeded' ? JSON.stringify(change.result ?? null) : '';
}
