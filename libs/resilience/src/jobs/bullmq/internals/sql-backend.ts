import type { BackendFactory, WorkerOptions } from 'bullmq';
import type { Backend } from '../../stores/store-driver.js';
import { bullmq } from '../bullmq.js';
import { keepSavingResults, noteWhenJobsReturn, repeatFailedRenewals, stallTiming } from './backend-repairs.js';
import { STORE_NOW } from './sql-tables.js';

type Run = (name: string, params?: unknown[]) => Promise<{ rows: Record<string, unknown>[] }>;

/** The private members of BullMQ's PostgreSQL backend that we use. */
interface SqlInternals {
  connection: { schema: string };
  /** Runs SQL text. */
  query: Run;
  /** Runs one of BullMQ's statements, by its name. */
  run: Run;
}

/** BullMQ ends a lease at its own `now` plus the duration. This duration makes that the store's now instead. */
function onStoreClock(duration: string, now: string): string {
  return `${duration}::bigint + ${STORE_NOW} - ${now}::bigint`;
}

const MOST_DUE_AT_ONCE = 200;

/**
 * BullMQ's claim first promotes every delayed job that is due, which for 100,000 takes longer than a lease.
 * So this promotes the earliest few itself, and gives `call` a time at which the others are not due yet.
 */
function claim(now: string, call: (now: string) => string): string {
  return `
    WITH due AS (
      SELECT ctid FROM job WHERE queue = $1 AND state = 'delayed' AND process_at_ms <= ${now}
      ORDER BY process_at_ms LIMIT ${MOST_DUE_AT_ONCE} FOR UPDATE SKIP LOCKED
    ), promoted AS (
      UPDATE job SET state = 'waiting', delay_ms = 0
      WHERE EXISTS (SELECT FROM due) AND ctid = ANY (ARRAY(SELECT ctid FROM due)) RETURNING process_at_ms
    ), clock AS (
      SELECT coalesce(min(process_at_ms) - 1, ${now}) AS now FROM promoted
    )
    SELECT claimed.* FROM clock, ${call('clock.now')} AS claimed`;
}

/** Statements that replace BullMQ's own of the same name, and take the same parameters. */
export const REPLACED_STATEMENTS: Readonly<Record<string, string>> = {
  // With leases on each worker's clock, one that is ahead would take the jobs of one that is behind.
  move_to_active: claim('$4', (now) => `move_to_active($1, $2, ${onStoreClock('$3', now)}, ${now}, $5, $6, $7)`),
  move_to_completed_fetch: claim(
    '$10',
    (now) => `move_to_completed_fetch(
      $1, $2, $3, $4::jsonb, $5, $6, $7, $8, ${onStoreClock('$9', now)}, ${now}, $11, $12, $13)`,
  ),
  move_to_failed_fetch: claim(
    '$11',
    (now) => `move_to_failed_fetch(
      $1, $2, $3, $4, $5::jsonb, $6, $7, $8, $9, ${onStoreClock('$10', now)}, ${now}, $12, $13, $14)`,
  ),
  extend_lock: `SELECT extend_lock($1, $2, $3, ${onStoreClock('$4', '$5')}, $5) AS n`,
  extend_locks: `
    SELECT id FROM unnest($2::text[], $3::text[]) AS lease (id, token)
    WHERE extend_lock($1, id, token, ${onStoreClock('$4', '$5')}, $5) = 0`,

  // BullMQ's own sorts all that is old enough, for each batch.
  clean: `
    DELETE FROM job WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM job WHERE queue = $1 AND state = $2 AND finished_at_ms <= $3
      ORDER BY finished_at_ms LIMIT $4 FOR UPDATE SKIP LOCKED
    )) RETURNING id`,

  // Jobs run in the order of `seq`. One that kept its own would come back ahead of all newer jobs, again and again.
  move_to_delayed: `
    WITH sent_back AS (
      UPDATE job SET seq = nextval('job_seq') WHERE queue = $1 AND id = $2 AND lock_token = $3 RETURNING id
    )
    SELECT move_to_delayed($1, $2, $3, $4, $5, $6, $7, $8::jsonb) AS n FROM (SELECT count(*) FROM sent_back) AS first`,
};

/**
 * The names of the statements that run for every job, by their text. Parsing and planning one anew each time costs an
 * eighth of a quick job.
 */
export const STATEMENTS_TO_PREPARE: ReadonlyMap<string, string> = new Map(
  ['move_to_active', 'move_to_completed_fetch', 'move_to_failed_fetch'].map((name) => [
    REPLACED_STATEMENTS[name]!,
    name,
  ]),
);

// BullMQ skips a check until an interval after the time in this row.
const PUT_OFF_CHECKS_AFTER_A_GAP = `
  WITH put_off AS (
    UPDATE meta SET value = (${STORE_NOW} + $3::bigint)::text
    WHERE queue = $1 AND field = 'stalled-check' AND value::bigint < ${STORE_NOW} - $2::bigint
  )
  SELECT ${STORE_NOW} AS now`;

const NOTE_DUE = `UPDATE job SET process_at_ms = $3 WHERE queue = $1 AND id = ANY ($2::text[]) AND state = 'waiting'`;

/** BullMQ's backend for PostgreSQL and the embedded store, with our workarounds. */
export function sqlBackendFactory(schema: string): BackendFactory<Backend> {
  return (queueName, options, role) => {
    const backend = bullmq.createPostgresBackend(queueName, options as never, role) as unknown as Backend;
    const internals = backend as unknown as SqlInternals;
    // Given a pool, BullMQ would look for its default schema.
    internals.connection.schema = schema;
    replaceStatements(internals);
    checkStallsOnStoreClock(internals, options as WorkerOptions);
    noteWhenJobsReturn(backend, (ids) => internals.query(NOTE_DUE, [queueName, ids, Date.now()]));
    keepSavingResults(backend);
    repeatFailedRenewals(backend);
    return backend;
  };
}

function replaceStatements(backend: SqlInternals): void {
  const run = backend.run.bind(backend);
  backend.run = (name, params) => {
    const replacement = REPLACED_STATEMENTS[name];
    return replacement ? backend.query(replacement, params) : run(name, params);
  };
}

function checkStallsOnStoreClock(backend: SqlInternals, options: WorkerOptions): void {
  const run = backend.run.bind(backend);
  const { intervalMs, gapMs, graceMs } = stallTiming(options);

  // The time is read first and passed in, so a check that an outage holds up finds no lease that ran out meanwhile.
  async function checkStalls(name: string, [queueName, mostStalls]: unknown[]): ReturnType<Run> {
    const { rows } = await backend.query(PUT_OFF_CHECKS_AFTER_A_GAP, [queueName, gapMs, graceMs - intervalMs]);
    return run(name, [queueName, mostStalls, rows[0]!.now, intervalMs]);
  }

  backend.run = (name, params) =>
    name === 'move_stalled_jobs_to_wait' ? checkStalls(name, params!) : run(name, params);
}
