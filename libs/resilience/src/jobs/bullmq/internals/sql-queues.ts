// A worker's calls of BullMQ's functions. Leases are on the store's clock, or a worker that is ahead would take the
// jobs of one that is behind.
import { randomUUID } from 'node:crypto';
import type { DriverOptions, Queues } from '../../stores/store-driver.js';
import { ENDLESS, reclaimTiming } from '../stored-format.js';
import { ownerOf, type Sql, STORE_NOW } from './sql-metadata.js';

const MOST_DUE_AT_ONCE = 200;
/** When to ask again for a due job that another transaction had locked. */
const LOCKED_FOR_MS = 50;

/** Fails, and names the function, unless each one that we call takes what we give it. */
export const REQUIRE_FUNCTIONS = `
  SELECT unnest(ARRAY[
    'move_to_active(text, text, bigint, bigint, text, integer, bigint)',
    'move_to_completed(text, text, text, jsonb, bigint, boolean, bigint, integer)',
    'move_to_failed(text, text, text, text, jsonb, bigint, boolean, bigint, integer)',
    'move_to_delayed(text, text, text, bigint, bigint, boolean, text, jsonb)',
    'move_stalled_jobs_to_wait(text, integer, bigint, bigint)', 'extend_lock(text, text, text, bigint, bigint)',
    'rate_limit_effective(text, integer, bigint)', 'pause(text, boolean)',
    'reprocess_job(text, text, text, boolean, boolean, boolean)'
  ]::regprocedure[])`;

/** With stale statistics, `min` would read every delayed job. */
function firstDue(table: string, queue: string): string {
  return `(SELECT process_at_ms FROM ${table} WHERE queue = ${queue} AND state = 'delayed' ORDER BY 1 LIMIT 1)`;
}

// A success whose row is locked is left out, since waiting for it while holding the others could deadlock.
// BullMQ's claim first promotes every delayed job that is due, which for 100,000 takes longer than a lease, and on which
// replicas deadlock. So this promotes the earliest few itself, and gives the claim a time at which none is due yet.
const COMPLETE_AND_CLAIM = `
  WITH held AS MATERIALIZED (
    SELECT success.* FROM unnest($3::text[], $4::text[], $5::text[]) AS success (id, token, result),
      LATERAL (SELECT FROM job WHERE queue = $1 AND id = success.id AND lock_token = token FOR UPDATE SKIP LOCKED) AS locked
  ), due AS (
    SELECT ctid FROM job WHERE queue = $1 AND state = 'delayed' AND process_at_ms <= $2
    ORDER BY process_at_ms LIMIT ${MOST_DUE_AT_ONCE} FOR UPDATE SKIP LOCKED
  ), promoted AS (
    UPDATE job SET state = 'waiting', delay_ms = 0
    WHERE EXISTS (SELECT FROM due) AND ctid = ANY (ARRAY(SELECT ctid FROM due)) RETURNING process_at_ms
  ), first AS MATERIALIZED (
    SELECT least(min(process_at_ms) - 1, ${firstDue('job', '$1')} - 1, $2) AS now, ARRAY(
      SELECT token FROM held WHERE move_to_completed($1, id, token, result::jsonb, $2, false, NULL, NULL) IS NOT NULL
    ) AS completed FROM promoted
  )
  SELECT to_json(completed) AS completed,
    to_json(ARRAY(
      SELECT json_build_object('queue', queue, 'id', id, 'data', data, 'attempts', attempts_made, 'token', lock_token,
        'enqueuedAt', added_at_ms, 'startedAt', processed_at_ms, 'interruptions', stalled_count)
      FROM unnest($6::text[]) AS token, move_to_active($1, token, $7 + ${STORE_NOW} - now, now, NULL, NULL, NULL)
    )) AS claimed,
    CASE WHEN cardinality($3) = 0
      THEN coalesce($2 + nullif(rate_limit_effective($1, NULL, $2), 0), ${firstDue('job', '$1')})::float8 END AS due_at
  FROM first`;

const LEASED = 'queue = $1 AND id = $2 AND lock_token = $3';
const IF_LEASED = `FROM (SELECT FROM job WHERE ${LEASED} FOR UPDATE) AS held`;
const COMPLETE = `SELECT move_to_completed($1, $2, $3, $5::text::jsonb, $4, false, NULL, NULL) ${IF_LEASED}`;
const FAIL = `SELECT move_to_failed($1, $2, $3, $5, $6::text::jsonb, $4, false, NULL, NULL) ${IF_LEASED}`;
// Jobs run in the order of `seq`. One that kept its own would come back ahead of all newer jobs, again and again.
const DELAY = `
  WITH held AS (UPDATE job SET seq = nextval('job_seq') WHERE ${LEASED} RETURNING id)
  SELECT move_to_delayed($1, $2, $3, $4::bigint + $7::bigint, $7, $5::text IS NULL, $5, $6::text::jsonb) FROM held`;

const RENEW = `
  SELECT token FROM unnest($1::text[], $2::text[], $3::text[]) AS lease (queue, id, token)
  WHERE extend_lock(queue, id, token, $4, ${STORE_NOW}) = 1`;

// BullMQ skips a check until an interval after the time in this row. A check reads all of the queue's jobs, so while no
// lease is about to run out, this only notes the time. It takes the queue, the interval, the gap and the grace.
const PREPARE_CHECK = `
  WITH clock AS (
    SELECT now, coalesce((SELECT min(locked_until_ms) FROM job WHERE queue = $1 AND state = 'active') < now + $2, false)
      AS is_needed
    FROM (SELECT ${STORE_NOW} AS now) AS time
  ), noted AS (
    INSERT INTO meta (queue, field, value) SELECT $1, 'stalled-check', now::text FROM clock
    ON CONFLICT (queue, field) DO UPDATE SET value = (
      SELECT CASE WHEN meta.value::bigint < now - $3 THEN now + $4 - $2 WHEN is_needed THEN meta.value::bigint
        ELSE greatest(meta.value::bigint, now) END FROM clock)::text
  )
  SELECT now FROM clock WHERE is_needed`;
const RECLAIM = `SELECT move_stalled_jobs_to_wait($1, ${ENDLESS}, $2, $3) AS id`;
// BullMQ keeps no time at which a job came back, so a long job that is taken from a dead worker would seem late.
const NOTE_DUE = `UPDATE job SET process_at_ms = $3 WHERE queue = $1 AND id = ANY ($2) AND state::text = 'waiting'`;

// BullMQ's own sorts all that is old enough, for each batch.
const REMOVE_SUCCEEDED = `
  DELETE FROM job WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM job WHERE queue = $1 AND state = 'completed' AND finished_at_ms <= $2
    ORDER BY finished_at_ms LIMIT $3 FOR UPDATE SKIP LOCKED
  )) RETURNING true`;

const FORGET_CLAIMS = `
  WITH forgotten AS (
    DELETE FROM meta WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM meta WHERE queue = $1 AND age(xmin) > txid_current() - $2 FOR UPDATE SKIP LOCKED))
  )
  SELECT txid_current()::text AS transaction`;

/** Of the given queues, those that have a job to run at the given time. */
export function queuesWithDueJobsSql(schema: string): string {
  return `
    SELECT name FROM unnest($1::text[]) AS lane (name)
    WHERE (SELECT true FROM "${schema}".job WHERE queue = lane.name AND state = 'waiting' ORDER BY priority, seq LIMIT 1)
       OR ${firstDue(`"${schema}".job`, 'lane.name')} <= $2`;
}

export function sqlQueues(sql: Sql, { queueName, leaseMs }: DriverOptions): Queues {
  const { intervalMs, gapMs, graceMs } = reclaimTiming(leaseMs);
  let lastTidiedIn: string | undefined;

  return {
    async completeAndClaim(queue, successes, count) {
      const ids = successes.map(({ job }) => job.id);
      const tokens = successes.map(({ job }) => job.token);
      const results = successes.map(({ result }) => JSON.stringify(result ?? null));
      const newTokens = Array.from({ length: count }, () => randomUUID());
      const now = Date.now();
      const [row] = await sql(COMPLETE_AND_CLAIM, [queue, now, ids, tokens, results, newTokens, leaseMs]);
      const dueAt = row!.due_at ?? Infinity;
      return { completed: row!.completed, claimed: row!.claimed, dueAt: dueAt > now ? dueAt : now + LOCKED_FOR_MS };
    },

    async endIfLeased({ queue, id, token }, end) {
      const run = async (text: string, ...params: unknown[]): Promise<boolean> =>
        (await sql(text, [queue, id, token, Date.now(), ...params])).length > 0;
      if (end.state === 'completed') return run(COMPLETE, JSON.stringify(end.result ?? null));

      const failure = [end.failure?.failedReason ?? null, end.failure?.stacktrace ?? null];
      return end.state === 'failed' ? run(FAIL, ...failure) : run(DELAY, ...failure, end.waitMs);
    },

    async renewLeases(jobs) {
      const columns = (['queue', 'id', 'token'] as const).map((column) => jobs.map((job) => job[column]));
      const rows = await sql(RENEW, [...columns, leaseMs]);
      return rows.map(({ token }) => token);
    },

    // The time is read first and passed in, so a check that an outage holds up finds no lease that ran out meanwhile.
    async reclaim(queue) {
      const [check] = await sql(PREPARE_CHECK, [queue, intervalMs, gapMs, graceMs]);
      const reclaimed = check ? await sql(RECLAIM, [queue, check.now, intervalMs]) : [];
      if (reclaimed.length > 0) await sql(NOTE_DUE, [queue, reclaimed.map(({ id }) => id), Date.now()]);
    },

    setPaused: (...args) => sql('SELECT pause($1, $2)', args),
    removeSucceeded: async (...args) => (await sql(REMOVE_SUCCEEDED, args)).length,

    async tidy() {
      const [row] = await sql(FORGET_CLAIMS, [ownerOf(queueName, 'claims'), lastTidiedIn ?? 0]);
      lastTidiedIn = row!.transaction;
    },
  };
}
