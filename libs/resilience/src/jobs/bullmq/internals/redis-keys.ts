import type { MinimalJob } from 'bullmq';
import type { Redis } from 'ioredis';
import type { Backlog } from '../../stores/store-driver.js';
import type { StallTiming } from './backend-repairs.js';

// Our own scripts on BullMQ's keys. Each gets the keys' common beginning as KEYS[1], as BullMQ's own scripts do.

const READ_CLOCK = `
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

const PROBE = `${READ_CLOCK}
  redis.call('HSET', KEYS[1] .. 'meta', 'resilience-probed-at', now)
  return now`;

// BullMQ skips a check while the key stalled-check exists.
const PUT_OFF_CHECKS_AFTER_A_GAP = `${READ_CLOCK}
  local gapMs, graceMs = tonumber(ARGV[1]), ARGV[2]
  local checkedAt = tonumber(redis.call('HGET', KEYS[1] .. 'meta', 'resilience-checked-at'))
  redis.call('HSET', KEYS[1] .. 'meta', 'resilience-checked-at', now)
  if checkedAt and now - checkedAt > gapMs then
    redis.call('SET', KEYS[1] .. 'stalled-check', now, 'PX', graceMs)
  end`;

const RETAKE_LEASE = `
  local id, startedAt, token, leaseMs = unpack(ARGV)
  local isSameRun = redis.call('HGET', KEYS[1] .. id, 'processedOn') == startedAt
  if isSameRun and redis.call('LPOS', KEYS[1] .. 'active', id) then
    redis.call('SET', KEYS[1] .. id .. ':lock', token, 'PX', leaseMs, 'NX')
  end`;

const NOTE_DUE = `
  local id, dueAt = unpack(ARGV)
  if redis.call('EXISTS', KEYS[1] .. id) == 1 then
    redis.call('HSET', KEYS[1] .. id, 'resilienceDueAt', dueAt)
  end`;

/** A delayed job's score is its due time, shifted by 12 bits. */
export const SCORES_PER_MS = 4096;

const BACKLOG = `
  local prefix = KEYS[1]
  local nextId = redis.call('LINDEX', prefix .. 'wait', -1)
  local firstDelayed = redis.call('ZRANGE', prefix .. 'delayed', 0, 0, 'WITHSCORES')
  return {
    { redis.call('LLEN', prefix .. 'wait'), redis.call('ZCARD', prefix .. 'delayed'), redis.call('LLEN', prefix .. 'active'),
      redis.call('ZCARD', prefix .. 'completed'), redis.call('ZCARD', prefix .. 'failed') },
    nextId and redis.call('HMGET', prefix .. nextId, 'timestamp', 'opts', 'resilienceDueAt') or {},
    firstDelayed[2] and { math.floor(firstDelayed[2] / ${SCORES_PER_MS}) } or {},
  }`;

type BacklogReply = [counts: number[], nextWaiting: (string | null)[], firstDelayedDueAt: number[]];

export function prefixOf(queueName: string): string {
  return `bull:${queueName}:`;
}

/** One queue's keys in Redis. */
export class RedisKeys {
  private readonly prefix: string;

  constructor(
    private readonly client: () => Redis,
    queueName: string,
  ) {
    this.prefix = prefixOf(queueName);
  }

  async probe(): Promise<number> {
    return Number(await this.run(PROBE));
  }

  async readTotals(): Promise<Pick<Backlog, 'counts' | 'earliestDueAt'>> {
    const [counts, nextWaiting, dueTimes] = (await this.run(BACKLOG)) as BacklogReply;
    const [waiting = 0, delayed = 0, active = 0, completed = 0, failed = 0] = counts;
    if (nextWaiting[0]) dueTimes.push(dueTimeOf(nextWaiting));
    return { counts: { waiting, delayed, active, completed, failed }, earliestDueAt: Math.min(...dueTimes) };
  }

  putOffChecksAfterAGap({ gapMs, graceMs }: StallTiming): Promise<unknown> {
    return this.run(PUT_OFF_CHECKS_AFTER_A_GAP, gapMs, graceMs);
  }

  /** Only while no worker has taken the job since. */
  retakeLease(job: MinimalJob, token: string, leaseMs: number): Promise<unknown> {
    return this.run(RETAKE_LEASE, job.id!, job.processedOn ?? 0, token, leaseMs);
  }

  noteDue(id: string, dueAt: number): Promise<unknown> {
    return this.run(NOTE_DUE, id, dueAt);
  }

  private run(script: string, ...args: (string | number)[]): Promise<unknown> {
    return this.client().eval(script, 1, this.prefix, ...args);
  }
}

function dueTimeOf([addedAt, options, notedDueAt]: (string | null)[]): number {
  return notedDueAt ? Number(notedDueAt) : Number(addedAt) + (JSON.parse(options ?? '{}').delay ?? 0);
}
