// A worker's calls of BullMQ's backend for Redis, with our scripts for what that lacks.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { JobJson, MinimalJob, RedisQueueBackend } from 'bullmq';
import type { Redis } from 'ioredis';
import { propertyOf } from '../../../core/failure/causes.js';
import type { Claim, DriverOptions, LeaseEnd, Queues } from '../../stores/store-driver.js';
import { bullmq } from '../bullmq.js';
import { ENDLESS, type LeasedRow, reclaimTiming } from '../stored-format.js';
import { prefixOf, READ_CLOCK, runScript } from './redis-metadata.js';

/** Short enough that the watchdog can tell a silent connection from an empty queue. */
const WAIT_SECONDS = 2;

const BACKEND_METHODS = [
  ['moveToActive', 'moveToCompleted', 'moveToFailed', 'moveToDelayed', 'moveStalledJobsToWait'],
  ['extendLock', 'pause', 'cleanJobsByState', 'forQueue'],
].flat();

// BullMQ skips a check while the key stalled-check exists.
const PUT_OFF_CHECKS_AFTER_A_GAP = `${READ_CLOCK}
  local gapMs, graceMs = tonumber(ARGV[1]), ARGV[2]
  local checkedAt = tonumber(redis.call('HGET', KEYS[1] .. 'meta', 'resilience-checked-at'))
  redis.call('HSET', KEYS[1] .. 'meta', 'resilience-checked-at', now)
  if checkedAt and now - checkedAt > gapMs then
    redis.call('SET', KEYS[1] .. 'stalled-check', now, 'PX', graceMs)
  end`;

// Redis forgets a lease when it runs out, and BullMQ then refuses the job's end though nobody else has taken it.
const RETAKE_LEASE = `
  local id, startedAt, token, leaseMs = unpack(ARGV)
  local isSameRun = redis.call('HGET', KEYS[1] .. id, 'processedOn') == startedAt
  if isSameRun and redis.call('LPOS', KEYS[1] .. 'active', id) then
    redis.call('SET', KEYS[1] .. id .. ':lock', token, 'PX', leaseMs, 'NX')
  end`;

// BullMQ keeps no time at which a job came back to the waiting ones, which the backlog's age needs.
const NOTE_DUE = `
  local id, dueAt = unpack(ARGV)
  if redis.call('EXISTS', KEYS[1] .. id) == 1 then redis.call('HSET', KEYS[1] .. id, 'resilienceDueAt', dueAt) end`;

export class RedisQueues implements Queues {
  private root!: RedisQueueBackend;
  private readonly backends = new Map<string, RedisQueueBackend>();
  private readonly waitingClients = new Map<string, Redis>();
  private readonly timing: ReturnType<typeof reclaimTiming>;

  constructor(
    private readonly client: () => Redis,
    private readonly options: DriverOptions,
  ) {
    this.timing = reclaimTiming(options.leaseMs);
    const missing = BACKEND_METHODS.find((method) => !(method in bullmq.RedisQueueBackend.prototype));
    if (missing) throw new Error(`This version of bullmq has no ${missing} for Redis. Install 6.9.`);
  }

  async open(): Promise<void> {
    const { queueName, leaseMs, report } = this.options;
    const settings = { lockDuration: leaseMs, stalledInterval: this.timing.intervalMs, maxStalledCount: ENDLESS };
    this.root = bullmq.createRedisBackend(queueName, { connection: this.client() as object, ...settings });
    this.root.on('error', report);
    await this.root.waitUntilReady();
  }

  /** One worker gets each of BullMQ's markers, so one that has filled up while it waited puts its marker back. */
  async listen(queue: string, wake: (ifBusy: () => void) => Promise<void>, signal: AbortSignal): Promise<void> {
    const client = this.waitingClients.get(queue) ?? this.openWaitingClient(queue, signal);
    if (client.status !== 'ready') await once(client, 'ready', { signal });
    while (!signal.aborted) {
      const marker = await client.bzpopmin(`${prefixOf(queue)}marker`, WAIT_SECONDS);
      if (!marker) continue;
      const [key, member, score] = marker;
      await wake(() => void client.zadd(key, 'NX', score, member).catch(this.options.report));
    }
  }

  /** The client sends them all before it waits for a reply. No failure may hide a job that was claimed. */
  async completeAndClaim(...[queue, successes, count]: Parameters<Queues['completeAndClaim']>): Promise<Claim> {
    const saves = successes.map(({ job, result }) => this.end(job, { state: 'completed', result }).catch(() => false));
    const outcomes = await Promise.allSettled(Array.from({ length: count }, () => this.claim(queue)));
    const claims = outcomes.filter((outcome) => outcome.status === 'fulfilled').map(({ value }) => value);
    if (claims.length === 0 && outcomes[0]?.status === 'rejected') throw outcomes[0].reason;

    const areSaved = await Promise.all(saves);
    const completed = successes.filter((_success, index) => areSaved[index]).map(({ job }) => job.token);
    return { completed, claimed: claims.flatMap(({ job }) => job ?? []), dueAt: claims.at(-1)?.dueAt };
  }

  async endIfLeased(job: LeasedRow, end: LeaseEnd): Promise<boolean> {
    if (await this.end(job, end)) return true;
    await this.run(RETAKE_LEASE, job.queue, job.id, job.startedAt, job.token, this.timing.graceMs);
    return this.end(job, end);
  }

  async renewLeases(jobs: LeasedRow[]): Promise<string[]> {
    const { leaseMs } = this.options;
    const replies = await Promise.all(
      jobs.map(({ queue, id, token }) => this.of(queue).extendLock(id, token, leaseMs)),
    );
    return jobs.filter((_job, index) => replies[index] === 1).map(({ token }) => token);
  }

  async reclaim(queue: string): Promise<void> {
    // Sent together and in this order, so that an outage cannot hold up the check alone.
    const putOff = this.run(PUT_OFF_CHECKS_AFTER_A_GAP, queue, this.timing.gapMs, this.timing.graceMs);
    const [, ids] = await Promise.all([putOff, this.of(queue).moveStalledJobsToWait()]);
    await Promise.all(ids.map((id) => this.run(NOTE_DUE, queue, id, Date.now())));
  }

  setPaused(queue: string, isPaused: boolean): Promise<void> {
    return this.of(queue).pause(isPaused);
  }

  async removeSucceeded(queue: string, endedBefore: number, limit: number): Promise<number> {
    return (await this.of(queue).cleanJobsByState('completed', endedBefore, limit)).length;
  }

  private async claim(queue: string): Promise<{ job?: LeasedRow; dueAt?: number | undefined }> {
    const token = randomUUID();
    const [json, id, limitedForMs, delayedUntil] = await this.of(queue).moveToActive(token);
    if (!json) return { dueAt: limitedForMs > 0 ? Date.now() + limitedForMs : delayedUntil || undefined };

    const { data, attemptsMade: attempts, timestamp: enqueuedAt, processedOn, stalledCounter } = json as JobJson;
    const run = { token, startedAt: processedOn!, interruptions: stalledCounter };
    return { job: { queue, id, data: JSON.parse(data), attempts, enqueuedAt, ...run } };
  }

  /** BullMQ gives a negative code when the job is gone, in another state, or another worker's. */
  private async end({ queue, id, token }: LeasedRow, end: LeaseEnd): Promise<boolean> {
    const backend = this.of(queue);
    const job = { id, opts: { attempts: ENDLESS } } as MinimalJob;
    try {
      if (end.state === 'completed') await backend.moveToCompleted(job, end.result, false, token, false);
      if (end.state === 'failed')
        await backend.moveToFailed(job, end.failure.failedReason, false, token, false, end.failure);
      if (end.state === 'delayed') {
        const now = Date.now();
        const fieldsToUpdate = { ...end.failure, resilienceDueAt: now + end.waitMs };
        await backend.moveToDelayed(id, now, end.waitMs, token, { skipAttempt: !end.failure, fieldsToUpdate });
      }
      return true;
    } catch (error) {
      if (Number(propertyOf(error, 'code')) < 0) return false;
      throw error;
    }
  }

  private openWaitingClient(queue: string, signal: AbortSignal): Redis {
    const client = this.client().duplicate().on('error', this.options.report);
    signal.addEventListener('abort', () => client.disconnect());
    this.waitingClients.set(queue, client);
    return client;
  }

  private of(queue: string): RedisQueueBackend {
    if (!this.backends.has(queue)) this.backends.set(queue, this.root.forQueue(queue) as RedisQueueBackend);
    return this.backends.get(queue)!;
  }

  private run(script: string, queue: string, ...args: unknown[]): Promise<unknown> {
    return runScript(this.client(), script, prefixOf(queue), ...args);
  }
}
