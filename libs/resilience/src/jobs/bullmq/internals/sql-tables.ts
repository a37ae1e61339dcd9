import { waitForDiskSql } from '../../../stores/postgres/session.js';
import type { Backlog } from '../../stores/store-driver.js';

// Our own statements on BullMQ's tables, for PostgreSQL and the embedded store.

export interface SqlRunner {
  query(sql: string, params: unknown[]): PromiseLike<{ rows: unknown[] }>;
}

/** The time on the store's clock, in milliseconds. */
export const STORE_NOW = '(extract(epoch FROM clock_timestamp()) * 1000)::bigint';

const PROBE = `
  INSERT INTO meta (queue, field, value) VALUES ($1, 'resilience-probed-at', ${STORE_NOW}::text)
  ON CONFLICT (queue, field) DO UPDATE SET value = EXCLUDED.value
  RETURNING value AS now`;

// The oldest of all, since the next to run may be a newer one. A job that was never delayed has no process_at_ms.
const BACKLOG = `
  SELECT state::text, count(*) AS count, min(coalesce(process_at_ms, added_at_ms)) AS due_at
  FROM job WHERE queue = $1 GROUP BY state`;

const DUE_TIME = `SELECT process_at_ms AS due_at FROM job WHERE queue = $1 AND id = $2 AND state = 'delayed'`;

/** What the role may not do that BullMQ's functions need. Takes the schema. */
export const MISSING_RIGHTS = `
  SELECT format('%s on %s', privilege, relname) AS missing
  FROM pg_class
  JOIN pg_namespace ON pg_namespace.oid = relnamespace
  CROSS JOIN unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE', 'USAGE']) AS privilege
  WHERE nspname = $1
    AND CASE
      WHEN relname IN ('job', 'meta') AND privilege <> 'USAGE' THEN NOT has_table_privilege(pg_class.oid, privilege)
      WHEN relname IN ('job_log', 'event') AND privilege = 'INSERT' THEN NOT has_table_privilege(pg_class.oid, privilege)
      WHEN relname IN ('job_seq', 'event_seq') AND privilege = 'USAGE'
        THEN NOT has_sequence_privilege(pg_class.oid, 'USAGE, UPDATE')
    END
  ORDER BY 1`;

export async function probeTables(store: SqlRunner, queueName: string): Promise<number> {
  const { rows } = await store.query(PROBE, [queueName]);
  return Number((rows[0] as { now: string }).now);
}

export async function readSqlBacklog(store: SqlRunner, queueName: string): Promise<Backlog> {
  const { rows } = await store.query(BACKLOG, [queueName]);
  const states = rows as { state: string; count: unknown; due_at: unknown }[];
  const notStarted = states.filter(({ state }) => state === 'waiting' || state === 'delayed');
  const dueTimes = notStarted.map((row) => Number(row.due_at));
  return {
    counts: Object.fromEntries(states.map(({ state, count }) => [state, Number(count)])),
    earliestDueAt: dueTimes.length > 0 ? Math.min(...dueTimes) : undefined,
  };
}

export async function readSqlDueTime(store: SqlRunner, queueName: string, id: string): Promise<number | undefined> {
  const { rows } = await store.query(DUE_TIME, [queueName, id]);
  return rows.length > 0 ? Number((rows[0] as { due_at: unknown }).due_at) : undefined;
}

/** Takes the queues and the time. */
export function queuesWithDueJobsSql(schema: string): string {
  return `
    SELECT name FROM unnest($1::text[]) AS lane (name)
    WHERE (SELECT true FROM "${schema}".job WHERE queue = lane.name AND state = 'waiting' ORDER BY priority, seq LIMIT 1)
       OR (SELECT min(process_at_ms) FROM "${schema}".job WHERE queue = lane.name AND state = 'delayed') <= $2`;
}

/** Whether this is the statement with which BullMQ subscribes to new jobs. */
export function isListenStatement(sql: string): boolean {
  return /^LISTEN /m.test(sql);
}

/** What BullMQ's functions send to wake a worker. */
export function jobNotification(queueName: string): { channel: string; payload: string } {
  return { channel: 'bullmq_jobs', payload: queueName };
}

// The next two run in the app's transaction. Named in full, they leave its `search_path` alone.
// Parameters appear once each and in order, so that a query builder can turn them into its own.

/** The function that BullMQ's own `add` calls. Takes queue, id, name, data, options, delay, time and attempts. */
export function addJobSql(schema: string): string {
  return `SELECT "${schema}".add_job(
    $1, $2, $3, $4::text::jsonb, $5::text::jsonb, 0, $6, $7, $8, NULL, NULL, NULL, NULL, NULL, false),
    ${waitForDiskSql('transaction')}`;
}

/** Takes the queue and the id. */
export function jobTypeSql(schema: string): string {
  return `SELECT data->>'type' AS type FROM "${schema}".job WHERE queue = $1 AND id = $2`;
}
